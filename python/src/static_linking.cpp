// What the module needs when protobuf and libstdc++ are linked into it. The version script keeps all of it private.
#include <cstdio>
#include <new>

// Debian compiles its static protobuf for executables, so that it reads `stderr` as a symbol of the same binary.
extern "C" {
extern FILE _IO_2_1_stderr_;  // NOLINT(bugprone-reserved-identifier)
FILE* stderr = &_IO_2_1_stderr_;
}

#ifdef NNX_WITH_MIMALLOC
#include <mimalloc.h>

// As in the command, this allocator takes a third off the time of a large graph. Each form is defined here, since one
// that is not could resolve to the process's own allocator.
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return mi_malloc(size); }
void* operator new[](std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return mi_malloc(size); }
void* operator new(std::size_t size) {
  if (void* memory = mi_malloc(size)) return memory;
  throw std::bad_alloc();
}
void* operator new[](std::size_t size) { return operator new(size); }
void operator delete(void* memory) noexcept { mi_free(memory); }
void operator delete[](void* memory) noexcept { mi_free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { mi_free(memory); }
void operator delete[](void* memory, std::size_t /*size*/) noexcept { mi_free(memory); }
void operator delete(void* memory, const std::nothrow_t& /*tag*/) noexcept { mi_free(memory); }
void operator delete[](void* memory, const std::nothrow_t& /*tag*/) noexcept { mi_free(memory); }
#endif

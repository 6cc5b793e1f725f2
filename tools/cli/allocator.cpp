// A graph is millions of small allocations, so the allocator determines much of the command's speed.
#include <cstddef>
#include <new>

#ifdef NNX_WITH_MIMALLOC
#include <mimalloc.h>

// mimalloc's own operators abort when memory runs out, and these throw. Its `delete` frees their memory too.
// NOLINTBEGIN(misc-new-delete-overloads)
void* operator new(std::size_t size) {
  if (void* memory = mi_malloc(size)) return memory;
  throw std::bad_alloc();
}
void* operator new[](std::size_t size) { return operator new(size); }
// NOLINTEND(misc-new-delete-overloads)

#ifdef __ELF__
// Faulting the heap in page by page takes a sixth of a conversion. By `main`, mimalloc has its first 32 MiB already.
[[gnu::section(".preinit_array"), gnu::used]] static void (*const use_large_pages)() = [] {
  mi_option_enable(mi_option_large_os_pages);
};
#endif

#elif defined(__GLIBC__)
#include <malloc.h>

// glibc would otherwise consolidate the freed blocks again and again.
[[gnu::constructor]] static void skip_fast_bins() {
  mallopt(M_MXFAST, 0);  // NOLINT(concurrency-mt-unsafe): there is one thread
}
#endif

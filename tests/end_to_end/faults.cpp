// Preloaded into the command, this makes one of its changes to the file system go wrong. NNX_FAULT_AT says which,
// counted from 1. NNX_FAULT_SIGNAL is raised just before it; without one, the call fails as on a full disk.
// With NNX_TRACE_CALLS=1 it prints the name of each such call to stderr.
#include <dlfcn.h>
#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>

// Not from <csignal> and <cstdio>, which would bring the C library's own declarations of the functions below.
extern "C" int raise(int number);
extern "C" int dprintf(int file, const char* format, ...);

namespace {

int read_environment_integer(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets one
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : 0;
}

std::atomic<int> call_count = 0;

template <class Result, class... Arguments>
Result call_or_fail(const char* name, Arguments... arguments) {
  if (read_environment_integer("NNX_TRACE_CALLS") != 0) static_cast<void>(dprintf(2, "%s\n", name));
  if (++call_count == read_environment_integer("NNX_FAULT_AT")) {
    if (read_environment_integer("NNX_FAULT_SIGNAL") == 0) return errno = ENOSPC, -1;
    static_cast<void>(raise(read_environment_integer("NNX_FAULT_SIGNAL")));
  }
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

extern "C" {
ssize_t pwrite(int file, const void* data, size_t size, off_t offset) {
  return call_or_fail<ssize_t>("pwrite", file, data, size, offset);
}
int fsync(int file) { return call_or_fail<int>("fsync", file); }
int mkdir(const char* path, mode_t mode) { return call_or_fail<int>("mkdir", path, mode); }
int rename(const char* from, const char* to) { return call_or_fail<int>("rename", from, to); }
int renameat2(int from_directory, const char* from, int to_directory, const char* to, unsigned flags) {
  return call_or_fail<int>("renameat2", from_directory, from, to_directory, to, flags);
}
}

find_package(benchmark REQUIRED)
nnx_add_program(nnx_benchmarks EXCLUDE_FROM_ALL library.cpp)
target_link_libraries(nnx_benchmarks PRIVATE nnx::compiled benchmark::benchmark)

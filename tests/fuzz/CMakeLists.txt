nnx_add_program(nnx_fuzz target.cpp mutator.cpp)
target_link_libraries(nnx_fuzz PRIVATE nnx::compiled)
target_link_options(nnx_fuzz PRIVATE -fsanitize=fuzzer)

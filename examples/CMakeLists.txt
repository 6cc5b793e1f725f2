add_custom_target(nnx_examples)

# An example, and a test that runs it with ARGUMENTS and expects its output to match PRINTS.
function(nnx_add_example name)
  cmake_parse_arguments(PARSE_ARGV 1 example "" PRINTS ARGUMENTS)
  nnx_add_program(${name} EXCLUDE_FROM_ALL ${name}.cpp)
  # They run for milliseconds, so build time counts for more.
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(nnx_examples ${name})
  add_test(NAME example_${name} COMMAND ${name} ${example_ARGUMENTS})
  if(example_PRINTS)
    set_tests_properties(example_${name} PROPERTIES FIXTURES_REQUIRED example_model PASS_REGULAR_EXPRESSION "${example_PRINTS}")
  endif()
endfunction()

nnx_add_example(make_model ARGUMENTS example.onnx)
set_tests_properties(example_make_model PROPERTIES FIXTURES_SETUP example_model)
nnx_add_example(custom_op PRINTS "acme.Shrink.x, amount=0.5.*{-1.5,0,0.5}")
nnx_add_example(rewrite_rule PRINTS "y = mul.x, f32..{0.25}")
nnx_add_example(tutorial PRINTS "FMA.x, f32.2.{2,3}, f32..{1}.*y = MAX")
nnx_add_example(graph_algorithm ARGUMENTS example.onnx PRINTS "'scores' is 9 ops from 'image'")
nnx_add_example(new_writer ARGUMENTS example.onnx example.toy PRINTS "1 gelu as simpler ops")
nnx_add_example(trace_checkpoint ARGUMENTS missing.ckpt traced.onnx PRINTS "missing.ckpt.index")

# This one is also the test of the single header, which comes first on its include path.
nnx_add_example(convert_to_nnef ARGUMENTS example.onnx example.nnef PRINTS "12 ONNX ops became")
target_include_directories(convert_to_nnef BEFORE PRIVATE ${PROJECT_SOURCE_DIR}/single_include)

if(TARGET nnx_compiled)
  nnx_add_example(bytes_to_bytes ARGUMENTS example.onnx PRINTS "[0-9]+ TFLite ops")
  target_link_libraries(bytes_to_bytes PRIVATE nnx::compiled)
endif()

# Each misuse must fail to compile with one error, which says what is wrong.
function(expect_one_error source definition expected_message)
  execute_process(COMMAND ${COMPILER} ${FLAGS} -fsyntax-only "-D${definition}" ${CMAKE_CURRENT_LIST_DIR}/${source}
                  ERROR_VARIABLE output)
  string(REGEX MATCHALL "error: [^\n]*" errors "${output}")
  list(LENGTH errors count)
  if(NOT count EQUAL 1 OR NOT errors MATCHES "${expected_message}")
    message(SEND_ERROR "${source} with ${definition} should give the one error \"${expected_message}\", but gave:\n${output}")
  endif()
endfunction()

function(expect_pipeline_error stages expected_message)
  expect_one_error(pipeline.cpp "STAGES=${stages}" "nnx::pipeline: ${expected_message}")
endfunction()

expect_one_error(op.cpp "MEMBER=float amount" "nnx::op: an op with data members needs")
expect_one_error(signatures.cpp "STATEMENT=rewrite<non_const_rule>{}(model)" "nnx::rewrite: a rule needs")
expect_one_error(signatures.cpp "STATEMENT=pipeline<trace, pass_without_graph>{}()" "nnx::pass: a pass needs")
expect_one_error(signatures.cpp "STATEMENT=pipeline<trace, writer_without_report>{}()" "nnx::pipeline: a writer needs")
expect_one_error(signatures.cpp "STATEMENT=export_graph(target_without_apply{}, model, conversion_report)"
                 "nnx::export_graph: a target needs")

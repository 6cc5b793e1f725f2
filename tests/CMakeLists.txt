find_package(doctest REQUIRED)

# unit/ mirrors include/nnx/. Each source file includes most of the library, so they are built as two.
file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS unit/*/*.cpp)
nnx_add_program(nnx_tests unit/main.cpp ${unit_tests})
set_target_properties(nnx_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS unit_tests)
  if(source MATCHES "/unit/(formats|driver)/")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP formats)
  else()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP core)
  endif()
endforeach()
target_include_directories(nnx_tests PRIVATE unit)
target_link_libraries(nnx_tests PRIVATE doctest::doctest)
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_compile_options(nnx_tests PRIVATE -O0 -UNDEBUG -D_GLIBCXX_ASSERTIONS ${sanitizers})
target_link_options(nnx_tests PRIVATE ${sanitizers})
target_compile_definitions(nnx_tests PRIVATE NNX_FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/findings")
add_test(NAME unit COMMAND nnx_tests)

# A machine need not have a locale with a decimal comma. glibc leaks each time that it reads LOCPATH.
add_test(NAME make_locale COMMAND localedef -i de_DE -f UTF-8 ${CMAKE_CURRENT_BINARY_DIR}/de_DE.UTF-8)
add_test(NAME decimal_comma COMMAND nnx_tests --no-skip "--test-case=a decimal comma*")
set_tests_properties(make_locale PROPERTIES FIXTURES_SETUP locale)
set_tests_properties(decimal_comma PROPERTIES FIXTURES_REQUIRED locale
                     ENVIRONMENT "LOCPATH=${CMAKE_CURRENT_BINARY_DIR};ASAN_OPTIONS=detect_leaks=0")

add_library(nnx_faults MODULE end_to_end/faults.cpp)
target_link_libraries(nnx_faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(nnx_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

nnx_add_program(nnx_each_pass end_to_end/each_pass.cpp)
target_compile_options(nnx_each_pass PRIVATE -O0)

set(compiler_flags "-std=c++23;-I$<JOIN:$<TARGET_PROPERTY:nnx_tests,INCLUDE_DIRECTORIES>,;-I>")
add_test(NAME compile_errors
         COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} "-DFLAGS=${compiler_flags}"
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/compile_errors/check.cmake)

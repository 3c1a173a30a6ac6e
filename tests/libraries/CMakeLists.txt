# Small libraries that tests/python/circumstances.py loads.
function(add_test_library name source)
  add_library(${name} SHARED ${source})
  target_compile_options(${name} PRIVATE -O1 -g -fno-optimize-sibling-calls ${ARGN})
  add_dependencies(e2e ${name})
endfunction()

add_test_library(events events.c)
add_test_library(writer codec.c -DCODEC_VERSION=1)
add_test_library(reader codec.c -DCODEC_VERSION=2)
add_test_library(tokenizer tokenizer.cc -D_GLIBCXX_USE_CXX11_ABI=0)
# Optimized, so small a library would name no function of std::string, and so not show its ABI.
add_test_library(trainer trainer.cc -O0)
target_link_libraries(trainer PRIVATE tokenizer)
add_test_library(pool pool.cc)

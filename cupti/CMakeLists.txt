# The collector needs only the layout of the segment.
add_library(cupti_segment INTERFACE)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/include/cupti SYMBOLIC)
target_include_directories(cupti_segment INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(cupti_segment INTERFACE probes)

# Where scripts/install-cuda puts NVIDIA's files.
set(cache $ENV{XDG_CACHE_HOME})
if(NOT cache)
  set(cache $ENV{HOME}/.cache)
endif()
set(TRACE_GPU_TEST_CUDA ${cache}/trace-gpu-tests/cuda CACHE PATH "NVIDIA's drivers and headers, for the tests")

set(toolkits ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} ${TRACE_GPU_TEST_CUDA}/13 /usr/local/cuda)
set(suffixes include targets/x86_64-linux/include targets/sbsa-linux/include extras/CUPTI/include)
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${toolkits} PATH_SUFFIXES ${suffixes} CMAKE_FIND_ROOT_PATH_BOTH)
find_path(CUPTI_INCLUDE_DIR cupti_callbacks.h HINTS ${toolkits} PATH_SUFFIXES ${suffixes} CMAKE_FIND_ROOT_PATH_BOTH)
if(NOT CUDA_INCLUDE_DIR OR NOT CUPTI_INCLUDE_DIR)
  message(STATUS "No CUDA toolkit with CUPTI was found: the injected library will not be built, and CUDA will be "
                 "recorded through uprobes alone. Set CUDAToolkit_ROOT, or run scripts/install-cuda.")
  return()
endif()
if(TRACE_GPU_SANITIZE)
  return()
endif()

add_library(trace-gpu-cupti MODULE inject.cc recorder.cc subscription.cc)
target_link_libraries(trace-gpu-cupti PRIVATE probes ${CMAKE_DL_LIBS} Threads::Threads)
target_include_directories(trace-gpu-cupti SYSTEM PRIVATE ${CUDA_INCLUDE_DIR} ${CUPTI_INCLUDE_DIR})
target_compile_options(trace-gpu-cupti PRIVATE -fno-exceptions -fno-rtti -fvisibility=hidden -fvisibility-inlines-hidden)
# It stays loaded because CUPTI and each thread's key point into it.
target_link_options(trace-gpu-cupti PRIVATE -static-libgcc LINKER:--as-needed,-z,defs,-z,nodelete,-z,now)
# Before glibc 2.34, these hold the functions that old_glibc.h names.
target_link_options(trace-gpu-cupti PRIVATE
                    LINKER:--push-state,--no-as-needed,-l:libdl.so.2,-l:libpthread.so.0,--pop-state)
set_target_properties(trace-gpu-cupti PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

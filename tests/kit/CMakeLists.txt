# The GPU kit: see docs/gpu-kit.md. scripts/gpu-kit installs the components `portable` and `kit` into one folder.
add_slow_test(GpuKit FROM_CONDA cuda/13/ready COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/kit_test.py)
if(NOT TARGET cuda_scenarios OR NOT TARGET portable-launcher)
  return()
endif()

add_executable(read-rings read_rings.cc)
target_link_libraries(read-rings PRIVATE capture recording)
target_link_options(read-rings PRIVATE LINKER:--gc-sections)

set(native_jobs cuda_scenarios cuda_causes cuda_call_cost cuda_waits)
add_custom_target(gpu-kit-programs)
add_dependencies(gpu-kit-programs trace-gpu trace-gpu-cupti portable-launcher read-rings gpu_dumps ${native_jobs})

set(kit COMPONENT kit EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:read-rings> $<TARGET_FILE:trace-gpu-cupti> DESTINATION lib/trace-gpu ${kit})
foreach(job ${native_jobs})
  install(PROGRAMS $<TARGET_FILE:${job}> DESTINATION jobs ${kit})
endforeach()
install(PROGRAMS run DESTINATION . ${kit})
install(FILES main.py ${PROJECT_SOURCE_DIR}/docs/gpu-kit.md DESTINATION . ${kit})
install(DIRECTORY gpu_kit jobs DESTINATION . ${kit} PATTERN __pycache__ EXCLUDE)

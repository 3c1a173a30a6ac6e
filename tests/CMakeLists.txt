find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/*.cc)
leave_out_other_cpus(sources)
add_executable(unit ${sources})
compile_as_one_unit(unit)
target_link_libraries(unit PRIVATE agent capture stacks diagnose recording render GTest::gmock GTest::gtest_main)
target_compile_definitions(unit PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(unit PRIVATE -O0)
gtest_discover_tests(unit DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300 LABELS unit)

add_test(NAME Golden COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/golden/check $<TARGET_FILE:trace-gpu>)
set_tests_properties(Golden PROPERTIES TIMEOUT 600 LABELS unit)
# The end-to-end tests of another build can run this build's program: see scripts/test-sanitized.
if(TRACE_GPU_SANITIZE)
  return()
endif()

if(TRACE_GPU_FLEET)
  add_test(NAME Manual COMMAND ${PROJECT_SOURCE_DIR}/scripts/manual.py --check $<TARGET_FILE:trace-gpu>)
  set_tests_properties(Manual PROPERTIES TIMEOUT 60 LABELS unit)
endif()

cmake_path(GET TRACE_GPU_TEST_CUDA PARENT_PATH cache)

# add_slow_test(NAME [FROM_CONDA PATH] COMMAND WORD...): it is skipped if PATH, in the tests' cache, is missing.
function(add_slow_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" FROM_CONDA COMMAND)
  if(test_FROM_CONDA)
    list(PREPEND test_COMMAND ${PROJECT_SOURCE_DIR}/tests/if-installed ${cache}/${test_FROM_CONDA})
  endif()
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS slow SKIP_RETURN_CODE 77
                       ENVIRONMENT "BUILD_DIR=${PROJECT_BINARY_DIR};CACHE_DIR=${cache}")
endfunction()

file(GLOB_RECURSE programs CONFIGURE_DEPENDS programs/*.c benchmarks/*.c)
leave_out_other_cpus(programs)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_include_directories(${name} PRIVATE programs)
  target_compile_options(${name} PRIVATE -O1 -g -fomit-frame-pointer -fno-optimize-sibling-calls)
  target_link_libraries(${name} PRIVATE Threads::Threads)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY programs)
endforeach()
target_link_libraries(causes_of_addresses PRIVATE m)
target_link_libraries(empty_hooks PRIVATE PkgConfig::libbpf)

set(pythons ${cache}/python)
if(CMAKE_CROSSCOMPILING)
  string(APPEND pythons -linux-${CMAKE_SYSTEM_PROCESSOR})
endif()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS e2e/*.cc)
leave_out_other_cpus(sources)
add_executable(e2e ${sources})
compile_as_one_unit(e2e)
target_include_directories(e2e PRIVATE e2e/harness)
target_link_libraries(e2e PRIVATE base nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main)
target_compile_definitions(e2e PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}"
                                       CACHE_DIR="${cache}" PYTHONS_DIR="${pythons}")
target_compile_options(e2e PRIVATE -O0)
add_dependencies(e2e trace-gpu)
# A sysroot for a cross build has no MPI.
if(NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(mpi REQUIRED IMPORTED_TARGET ompi-c)
endif()
add_subdirectory(aborts)
add_subdirectory(arch)
add_subdirectory(cuda)
add_subdirectory(hangs)
add_subdirectory(libraries)
add_subdirectory(fleet)
add_subdirectory(kit)

# A test is quick unless it is named here. These take long, or need what only scripts/test-slow installs, such as torch.
set(slow Workload.* Workloads/* Cases/* Diagnosis.PythonFrames* Diagnosis.HealthyLoader* Each/PythonVersion.*
         Each/FreeThreaded.* LaterNames.*Server* Each/PythonEnding.* Each/TwoHosts.* Each/HangsOnPython.* RealHangs.* Torch/* Public/*
         Python.UnknownInterpreter* Package.* Prometheus.* HardCase.*Thousand* Descriptors.RandomTraffic* Hostile.*
         Load.* SlowRanks.* StoreReaders.* Others/EachWait.* Each/Sudo.* Collectives.Hang* Collectives.Healthy* Collectives.Cause*
         Python/EachOutsideCase.* Each/CudaError.* GpuDump.Reader* GpuDump.Users* Locks/EachWait.* Hangs.SnapshotSees*
         Hangs.SnapshotOfABusy* Hangs.TraceReports* Hangs.AgentWatches* Cuda/RealDriver.* BothRecorders.OpenMpi*
         CutNetwork.* Collectives.Communicators* Collectives.RankThat* Collectives.HungJob* Attach.MoreThan*)
list(JOIN slow : slow)
set(only_in_guests KernelLog.*:WholeHost.*:GroupOom.*:Images.*:Criu.*:Devices.*)
gtest_discover_tests(e2e TEST_FILTER -${slow}:${only_in_guests} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300 LABELS quick)
gtest_discover_tests(e2e TEST_FILTER ${slow} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300 LABELS slow)

add_slow_test(PythonLayoutsMatchTheHeaders FROM_CONDA python/3.14/ready
              COMMAND ${PROJECT_SOURCE_DIR}/scripts/python-layouts --check)
# This reporter ends with the tests that failed, and the end of the output is what .ci/run repeats.
set(node node --test-reporter=spec)
foreach(name export hosts workloads)
  add_slow_test(Timeline.${name} FROM_CONDA viztracer COMMAND ${node} ${CMAKE_CURRENT_SOURCE_DIR}/timeline/${name}.test.js)
endforeach()
add_slow_test(Timeline.page COMMAND ${node} ${CMAKE_CURRENT_SOURCE_DIR}/timeline/page.test.js)

foreach(kernel 5.10 6.12 6.1)
  add_test(NAME Linux-${kernel} COMMAND ${PROJECT_SOURCE_DIR}/scripts/vm-run ${kernel}
                                        ${CMAKE_CURRENT_SOURCE_DIR}/e2e/in-guest $<TARGET_FILE:e2e>)
  set_tests_properties(Linux-${kernel} PROPERTIES TIMEOUT 1900 ENVIRONMENT VM_TIMEOUT=1800 LABELS guest)
endforeach()

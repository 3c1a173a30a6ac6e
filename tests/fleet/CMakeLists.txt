foreach(check unit-file manifests prometheus-rules grafana-schema)
  add_test(NAME Fleet.${check} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-${check} ${TRACE_GPU_TEST_CUDA}/..
                                       $<TARGET_FILE:trace-gpu>)
  set_tests_properties(Fleet.${check} PROPERTIES TIMEOUT 300 LABELS host)
endforeach()

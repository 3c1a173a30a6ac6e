# CPack reads this once for each kind of package.
set(flavour portable)
if(CPACK_GENERATOR STREQUAL "DEB")
  set(flavour program)
endif()
set(CPACK_INSTALL_CMAKE_PROJECTS ${CPACK_TRACE_GPU_BUILD} trace-gpu common / ${CPACK_TRACE_GPU_BUILD} trace-gpu ${flavour} /)

add_library(probes INTERFACE)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/include/probes SYMBOLIC)
target_include_directories(probes INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/include)

# `cmake --install` and the .deb hold the components `program` and `common`; the tarball and the RPM hold `portable` and
# `common`, so they need none of the libraries of the distribution that they were built on.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME common)

install(TARGETS trace-gpu DESTINATION bin COMPONENT program)
# The program looks for it in ../lib/trace-gpu, whatever the distribution calls its folder of libraries.
if(TARGET trace-gpu-cupti)
  install(TARGETS trace-gpu-cupti DESTINATION lib/trace-gpu)
endif()

# The uplink and the hub are each a component, and a .deb of its own.
set(programs trace-gpu)
if(TRACE_GPU_FLEET)
  foreach(part uplink hub)
    list(APPEND programs trace-gpu-${part})
    install(TARGETS trace-gpu-${part} DESTINATION bin COMPONENT ${part})
    install(FILES systemd/trace-gpu-${part}.service DESTINATION lib/systemd/system COMPONENT ${part})
    install(FILES systemd/${part}.toml DESTINATION share/trace-gpu COMPONENT ${part})
    file(CONFIGURE OUTPUT trace-gpu-${part}.conf CONTENT "u trace-gpu-${part} - \"trace-gpu's ${part}\"\n")
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/trace-gpu-${part}.conf DESTINATION lib/sysusers.d COMPONENT ${part})
  endforeach()
  install(PROGRAMS ${PROJECT_SOURCE_DIR}/scripts/make-fleet-identities DESTINATION bin COMPONENT hub)
endif()

add_custom_command(
  OUTPUT trace-gpu.1.gz
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-man-page $<TARGET_FILE:trace-gpu> trace-gpu.1.gz ${CMAKE_CROSSCOMPILING_EMULATOR}
  DEPENDS ${programs} make-man-page trace-gpu.1.in
  VERBATIM)
add_custom_target(man-page ALL DEPENDS trace-gpu.1.gz)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/trace-gpu.1.gz DESTINATION share/man/man1)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME trace-gpu)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md DESTINATION share/doc/trace-gpu)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/trace-gpu)
install(DIRECTORY kubernetes recipes DESTINATION share/trace-gpu USE_SOURCE_PERMISSIONS)
install(FILES ${PROJECT_SOURCE_DIR}/dashboards/grafana.json ${PROJECT_SOURCE_DIR}/dashboards/prometheus-rules.yaml
              systemd/agent.toml DESTINATION share/trace-gpu)
# It is installed, and neither enabled nor started.
install(FILES systemd/trace-gpu-agent.service DESTINATION lib/systemd/system)

# A distribution with no static libc can build all but the tarball.
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -static)
check_c_source_compiles("int main(void) { return 0; }" HAVE_STATIC_LIBC)
set(CPACK_GENERATOR DEB)
if(HAVE_STATIC_LIBC)
  list(APPEND CPACK_GENERATOR TGZ)
  add_executable(portable-launcher launcher.c)
  target_link_options(portable-launcher PRIVATE -static -s)
  set(portable COMPONENT portable EXCLUDE_FROM_ALL)
  install(PROGRAMS $<TARGET_FILE:portable-launcher> DESTINATION bin RENAME trace-gpu ${portable})
  install(PROGRAMS $<TARGET_FILE:trace-gpu> DESTINATION lib/trace-gpu RENAME program ${portable})
  install(CODE "set(program \"$<TARGET_FILE:trace-gpu>\")" ${portable})
  install(CODE "set(sysroot \"${CMAKE_SYSROOT}\")" ${portable})
  install(CODE "set(CMAKE_OBJDUMP \"${CMAKE_OBJDUMP}\")" ${portable})
  install(SCRIPT bundle_libraries.cmake ${portable})
endif()

set(CPACK_PACKAGE_CONTACT "The trace-gpu project" CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "explains why a training job died")
set(CPACK_PACKAGE_DESCRIPTION
    "It records a job's forks, threads, signals, mappings and CUDA calls with eBPF,
captures every thread's native and Python stack at a fault, and names the cause.")
set(CPACK_PACKAGE_FILE_NAME trace-gpu-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libdebuginfod1)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_AUTOREQPROV OFF)
set(CPACK_RPM_COMPRESSION_TYPE gzip)
# The bundled libraries must stay as they are, and must not claim the build ids of the host's own.
set(CPACK_RPM_SPEC_MORE_DEFINE "%define __os_install_post %{nil}\n%define _build_id_links none")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/lib/systemd /usr/lib/systemd/system /usr/share/man /usr/share/man/man1
    /usr/share/bash-completion /usr/share/bash-completion/completions)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(CMAKE_CROSSCOMPILING)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${TRACE_GPU_CPU})
  set(CPACK_RPM_PACKAGE_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS OFF)
  set(CPACK_TRACE_GPU_SYSROOT ${CMAKE_SYSROOT})
endif()
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ
                                                WORLD_EXECUTE)
set(CPACK_MONOLITHIC_INSTALL ON)
set(CPACK_TRACE_GPU_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/choose_components.cmake)
include(CPack)

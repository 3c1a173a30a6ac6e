# Copies every library that `program` needs into the tarball, with glibc, its loader and their copyright notices.
set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/trace-gpu)
set(notices $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/doc/trace-gpu/bundled)
file(MAKE_DIRECTORY ${folder} ${notices})
if(sysroot)
  file(GLOB folders ${sysroot}/usr/lib/*-linux-gnu)
endif()
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries DIRECTORIES ${folders})

# A name service module of the host's may ask for these. The host's own work only with the host's libc.
set(libc ${libraries})
list(FILTER libc INCLUDE REGEX "/libc\\.so\\.6$")
cmake_path(GET libc PARENT_PATH glibc)
list(APPEND libraries ${glibc}/libdl.so.2 ${glibc}/libpthread.so.0 ${glibc}/libresolv.so.2 ${glibc}/librt.so.1)

foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  # The kernel names a process after the file that it executed.
  string(REGEX REPLACE "^ld-linux.*" trace-gpu name ${name})
  file(REAL_PATH ${library} real)
  file(COPY_FILE ${real} ${folder}/${name})

  cmake_path(GET real FILENAME file)
  execute_process(COMMAND grep --recursive --files-with-matches --include=*.list -e "-linux-gnu/${file}$" ${sysroot}/var/lib/dpkg/info
                  OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX REPLACE "^[^\n]*/([^/:\n]+)(:[^/\n]+)?\\.list\n.*" "\\1" package "${owner}")
  if(EXISTS ${sysroot}/usr/share/doc/${package}/copyright)
    file(COPY_FILE ${sysroot}/usr/share/doc/${package}/copyright ${notices}/${package}.copyright)
  endif()
endforeach()

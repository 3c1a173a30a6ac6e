find_program(BPF_CLANG NAMES clang REQUIRED)
find_program(BPFTOOL NAMES bpftool PATHS /usr/sbin REQUIRED)

set(out ${CMAKE_CURRENT_BINARY_DIR})
list(TRANSFORM libbpf_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE libbpf_includes)
# `bpftool gen object` drops the DWARF and keeps the BTF.
add_custom_command(
  OUTPUT ${out}/tracer.skel.h
  COMMAND ${BPF_CLANG} -target bpf -mcpu=v2 -D__TARGET_ARCH_x86 -O2 -g -Wall -Werror ${libbpf_includes}
          -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -MD -MF ${out}/tracer.d -MT ${out}/tracer.skel.h
          -c ${CMAKE_CURRENT_SOURCE_DIR}/tracer.bpf.c -o ${out}/tracer.debug.o
  COMMAND ${BPFTOOL} gen object ${out}/tracer.bpf.o ${out}/tracer.debug.o
  COMMAND ${BPFTOOL} gen skeleton ${out}/tracer.bpf.o name tracer_bpf > ${out}/tracer.skel.tmp
  COMMAND ${CMAKE_COMMAND} -E rename ${out}/tracer.skel.tmp ${out}/tracer.skel.h
  DEPENDS tracer.bpf.c
  DEPFILE ${out}/tracer.d
  VERBATIM)
add_custom_target(bpf_skeleton DEPENDS ${out}/tracer.skel.h)

add_library(bpf_programs INTERFACE)
add_dependencies(bpf_programs bpf_skeleton)
file(MAKE_DIRECTORY ${out}/include)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${out}/include/bpf SYMBOLIC)
target_include_directories(bpf_programs INTERFACE ${out}/include)
target_include_directories(bpf_programs SYSTEM INTERFACE ${out})

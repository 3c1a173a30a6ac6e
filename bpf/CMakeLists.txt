find_program(BPF_CLANG NAMES clang REQUIRED)
find_program(BPFTOOL NAMES bpftool PATHS /usr/sbin REQUIRED)

set(out ${CMAKE_CURRENT_BINARY_DIR})
list(TRANSFORM libbpf_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE libbpf_includes)
# `bpftool gen object` drops the DWARF and keeps the BTF.
foreach(name tracer tracer_direct cuda nccl)
  add_custom_command(
    OUTPUT ${out}/${name}.skel.h
    COMMAND ${BPF_CLANG} -target bpf -mcpu=v2 -D__TARGET_ARCH_${TRACE_GPU_CPU} -O2 -g -Wall -Werror ${libbpf_includes}
            -iquote ${PROJECT_SOURCE_DIR} --sysroot=${CMAKE_SYSROOT}/ -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
            -MD -MF ${out}/${name}.d -MT ${out}/${name}.skel.h
            -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c -o ${out}/${name}.debug.o
    COMMAND ${BPFTOOL} gen object ${out}/${name}.bpf.o ${out}/${name}.debug.o
    COMMAND ${BPFTOOL} gen skeleton ${out}/${name}.bpf.o name ${name}_bpf > ${out}/${name}.skel.tmp
    COMMAND ${CMAKE_COMMAND} -E rename ${out}/${name}.skel.tmp ${out}/${name}.skel.h
    DEPENDS ${name}.bpf.c
    DEPFILE ${out}/${name}.d
    VERBATIM)
endforeach()
add_custom_target(bpf_skeleton DEPENDS ${out}/tracer.skel.h ${out}/tracer_direct.skel.h ${out}/cuda.skel.h
                  ${out}/nccl.skel.h)

add_library(bpf_programs INTERFACE)
add_dependencies(bpf_programs bpf_skeleton)
file(MAKE_DIRECTORY ${out}/include)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${out}/include/bpf SYMBOLIC)
target_link_libraries(bpf_programs INTERFACE probes)
target_include_directories(bpf_programs INTERFACE ${out}/include)
target_include_directories(bpf_programs SYSTEM INTERFACE ${out})

# A 32-bit process that writes to 0x90. It is in assembly so that it needs no 32-bit libc.
  .globl _start
_start:
  movl $1, 0x90

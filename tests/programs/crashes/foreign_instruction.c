// Runs an instruction that hardly any CPU has.
#include "cases.h"

int main(void) { FOREIGN_INSTRUCTION(); }

/* Writes a generated BPF function as the verifier's log would show it. */
#pragma once

#include <stdio.h>

#include "cql/emit/assembler.h"

void disassembly_write(FILE *file, const struct code *code);

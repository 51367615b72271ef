/* From a checked unit to BPF instructions, maps and actions in its plan. */
#pragma once

#include "lang/unit.h"

/* Failures become diagnostics. */
void codegen_unit(struct unit *unit);

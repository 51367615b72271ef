/* Where the System V calling convention puts each argument of a function that DWARF describes. */
#pragma once

#include "symbols/debuginfo.h"

struct abi_place {
	enum {
		ABI_UNKNOWN,
		ABI_REGISTER, /* @offset is in pt_regs */
		ABI_STACK,    /* @offset is from the return address */
		ABI_SPLIT,    /* in two registers */
		ABI_VECTOR,   /* in floating-point registers */
	} kind;
	uint32_t offset;
	bool by_address; /* what is there points to the value */
};

/* Returns an array in @arena, with a place for each parameter. */
NEVER_NULL struct abi_place *abi_place_arguments(struct debuginfo *info,
						 const struct debug_function *function,
						 struct arena *arena);

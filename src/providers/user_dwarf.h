/* What a user function's probes can read: its registers, and with DWARF its typed arguments. */
#pragma once

#include "providers/user_files.h"

enum user_place {
	PLACE_ENTRY,
	PLACE_RETURN,
	PLACE_INSIDE, /* any other instruction */
};

/* The signature at @address, which for an entry or a return is the function's start. */
NEVER_NULL const struct signature *user_signature(struct probe_env *env, struct user_file *file,
						  uint64_t address, enum user_place place,
						  const struct probe_needs *needs);

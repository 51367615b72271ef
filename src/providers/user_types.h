/* Script types for those in a program's DWARF. */
#pragma once

#include "base/hash.h"
#include "plan/type.h"
#include "symbols/debuginfo.h"

/* Set the first two members. It must stay in place for as long as types may be completed. */
struct user_types {
	struct arena *arena;
	struct debuginfo *info;
	struct hash structs; /* by their DWARF entry; enums too */
	unsigned int depth;
};

/* Pointers are into user space. A floating-point number is an array of its bytes. */
NEVER_NULL const struct type *user_type(struct user_types *types, const struct debug_type_ref *ref);
void user_types_free(struct user_types *types);

/* The kernel's BTF, modules included, as script types. Nothing is read until a type is wanted. */
#pragma once

#include "ctypes/ctypes.h"

/* Types go in @arena. Structs must be completed before kernel_types_free(). */
struct kernel_types *kernel_types_new(struct arena *arena);
void kernel_types_free(struct kernel_types *types);
struct ctypes_kernel kernel_types_hooks(struct kernel_types *types);

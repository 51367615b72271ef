/* An ELF file as the analysis of machine code sees it. */
#pragma once

#include "symbols/elf_file.h"
#include "x86/image.h"

/* Borrows @file. */
struct x86_image user_image(struct elf_file *file);

/* etr's reading of .eh_frame against libdw's, on every row of real files. */
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "symbols/elf_file.h"
#include "unit.h"

/* How many words below the caller's stack pointer a register is saved, or 0. */
static uint64_t saved_at(Dwarf_Frame *row, int number)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	assert_int_equal(dwarf_frame_register(row, number, room, &ops, &count), 0);
	if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
		return 0;
	return -ops[1].number / 8 <= UINT8_MAX ? -ops[1].number / 8 : 0;
}

/* Returns whether the row is of the plain kind, which is compared in full. */
static bool compare_row(Dwarf_Frame *row, struct etr_rule rule)
{
	static const uint8_t kinds[17] = {
		[3] = ETR_RULE_BX, [6] = ETR_RULE_BP, [7] = ETR_RULE_SP
	};
	Dwarf_Op *cfa;
	size_t count;

	assert_int_not_equal(rule.kind, ETR_RULE_NONE);
	if (dwarf_frame_cfa(row, &cfa, &count) || count != 1 || cfa->atom != DW_OP_bregx ||
	    cfa->number > 16 || !kinds[cfa->number] || saved_at(row, 16) != 1) {
		assert_true(rule.kind < ETR_RULE_SP || rule.kind > ETR_RULE_BX);
		return false;
	}
	assert_int_equal(rule.kind, kinds[cfa->number]);
	assert_int_equal(rule.distance, (int32_t)cfa->number2);
	assert_int_equal(rule.bp, saved_at(row, 6));
	assert_int_equal(rule.bx, saved_at(row, 3));
	return true;
}

static void compare_file(const char *path, size_t least_rows)
{
	const char *why;
	struct elf_file *file = elf_file_open(path, (struct elf_search){ 0 }, &why);
	int fd = open(path, O_RDONLY);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	Dwarf_CFI *cfi = dwarf_getcfi_elf(elf);
	size_t plain = 0;

	assert_non_null(cfi);
	vec_each(code, &elf_file_facts(file)->code) {
		for (Dwarf_Addr at = code->from, until; at < code->to; at = until) {
			Dwarf_Frame *row;
			uint64_t offset;

			assert_true(elf_file_offset(file, at, &offset));
			until = at + 1;
			if (dwarf_cfi_addrframe(cfi, at, &row)) {
				assert_int_equal(elf_file_rule_at(file, offset).kind,
						 ETR_RULE_NONE);
				continue;
			}
			dwarf_frame_info(row, NULL, &until, NULL);
			plain += compare_row(row, elf_file_rule_at(file, offset));
			compare_row(row, elf_file_rule_at(file, offset + (until - at) - 1));
			free(row);
		}
	}
	assert_true(plain >= least_rows);
	dwarf_cfi_end(cfi);
	elf_end(elf);
	close(fd);
	elf_file_close(file);
}

static void every_row_of_libc(void **state)
{
	Dl_info library;

	(void)state;
	assert_true(dladdr(stdout, &library));
	compare_file(library.dli_fname, 10000);
}

static void every_row_of_the_loader(void **state)
{
	(void)state;
	compare_file("/lib64/ld-linux-x86-64.so.2", 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_row_of_libc),
		cmocka_unit_test(every_row_of_the_loader),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What .eh_frame says: where functions begin and end, and where each keeps its return address. */
#include <dwarf.h>

#include "symbols/elf_private.h"

/* Bytes in a pointer of this encoding, or 0 if that is not fixed. */
static size_t encoded_size(uint8_t encoding)
{
	switch (encoding & 7) {
	case DW_EH_PE_udata4:
		return 4;
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
		return 8;
	default:
		return 0;
	}
}

static uint64_t read_encoded(const uint8_t *bytes, uint8_t encoding)
{
	uint64_t value = 0;

	memcpy(&value, bytes, encoded_size(encoding));
	return (encoding & 15) == DW_EH_PE_sdata4 ? (uint64_t)(int32_t)value : value;
}

/* How the entries that share @cie encode their addresses. */
static uint8_t address_encoding(const Dwarf_CIE *cie)
{
	size_t at = 0;

	if (cie->augmentation[0] != 'z')
		return DW_EH_PE_absptr;
	for (const char *letter = cie->augmentation + 1;
	     *letter && at < cie->augmentation_data_size; letter++) {
		if (*letter == 'R')
			return cie->augmentation_data[at];
		if (*letter == 'P')
			at += 1 + encoded_size(cie->augmentation_data[at]);
		else if (*letter == 'L')
			at++;
	}
	return DW_EH_PE_absptr;
}

/* @place is the address of the entry's own first field. */
static void add_range(struct elf_file *file, const Dwarf_FDE *fde, uint8_t encoding, uint64_t place)
{
	size_t size = encoded_size(encoding);

	if (!size || fde->end < fde->start + 2 * size)
		return;

	uint64_t from = read_encoded(fde->start, encoding);
	uint64_t length = read_encoded(fde->start + size, encoding);

	if ((encoding & 0x70) == DW_EH_PE_pcrel)
		from += place;

	const struct elf_range *code = elf_file_code_at(file, from);

	if (code && length)
		vec_push(&file->unwind_ranges, { from, from + MIN(length, code->to - from) });
}

static int by_start(const void *left, const void *right)
{
	const struct elf_range *a = left, *b = right;

	return (a->from > b->from) - (a->from < b->from);
}

static void read_ranges(struct elf_file *file)
{
	Elf_Scn *section = elf_section_named(file, ".eh_frame");
	Elf_Data *data = elf_section_data(section);
	Dwarf_Off cie_offset = -1, next, unused;
	uint8_t encoding = 0;
	Dwarf_CFI_Entry entry, cie;

	for (Dwarf_Off at = 0; data && !dwarf_next_cfi(file->image, data, true, at, &next, &entry);
	     at = next) {
		if (dwarf_cfi_cie_p(&entry))
			continue;
		if (entry.fde.CIE_pointer != cie_offset) {
			cie_offset = entry.fde.CIE_pointer;
			if (dwarf_next_cfi(file->image, data, true, cie_offset, &unused, &cie) ||
			    !dwarf_cfi_cie_p(&cie))
				break;
			encoding = address_encoding(&cie.cie);
		}
		add_range(file, &entry.fde, encoding,
			  elf64_getshdr(section)->sh_addr +
				  (entry.fde.start - (const uint8_t *)data->d_buf));
	}
	vec_sort(&file->unwind_ranges, by_start);
}

bool elf_file_unwind_range(struct elf_file *file, uint64_t address, struct elf_range *range)
{
	if (!file->has_read.unwind_ranges) {
		file->has_read.unwind_ranges = true;
		read_ranges(file);
	}

	const struct elf_range *all = file->unwind_ranges.v;
	size_t count = file->unwind_ranges.n, after = 0;

	for (size_t high = count; after < high;) {
		size_t middle = after + (high - after) / 2;

		if (all[middle].from <= address)
			after = middle + 1;
		else
			high = middle;
	}
	if (after && address < all[after - 1].to) {
		*range = all[after - 1];
		return true;
	}
	range->from = after ? all[after - 1].to : 0;
	range->to = after < count ? all[after].from : UINT64_MAX;
	return false;
}

bool elf_file_frame(struct elf_file *file, uint64_t address, struct elf_frame *frame)
{
	Dwarf_Frame *row;
	Dwarf_Addr until;
	Dwarf_Op *rule;
	size_t length;

	if (!file->has_read.cfi) {
		file->has_read.cfi = true;
		file->cfi = dwarf_getcfi_elf(file->elf);
	}
	if (!file->cfi || dwarf_cfi_addrframe(file->cfi, address, &row))
		return false;

	bool found = dwarf_frame_info(row, NULL, &until, NULL) >= 0 &&
		     !dwarf_frame_cfa(row, &rule, &length);

	if (found) {
		*frame = (struct elf_frame){ .dwarf_register = -1, .until = until };
		/* The table gives the address just above the return address. */
		if (length == 1 && rule->atom == DW_OP_bregx) {
			frame->dwarf_register = (int)rule->number;
			frame->offset = (int64_t)(rule->number2 - 8);
		}
	}
	free(row);
	return found;
}

/*
 * The kernel's return probe replaces a return address, and finds its record again by the stack
 * pointer. So it misleads code that reads the address, and kills code that switches stacks.
 */
#include "x86/hazard.h"

const struct x86_frame *x86_watch_frame(struct x86_watch *watch, uint64_t address)
{
	if (x86_within(watch->known, address))
		return &watch->frame;
	if (watch->has_no_table ||
	    !watch->image->frame(watch->image->owner, address, &watch->frame)) {
		watch->has_no_table = true;
		return NULL;
	}
	watch->known = (struct x86_range){ address, watch->frame.until };
	return &watch->frame;
}

static bool rm_is(const struct x86_insn *insn, enum x86_register reg)
{
	return !insn->rm.in_memory && insn->rm.base == reg;
}

static bool moves(const struct x86_insn *insn, enum x86_register from, enum x86_register to)
{
	return (insn->opcode == X86_OP_MOV_TO_RM && insn->reg == from && rm_is(insn, to)) ||
	       (insn->opcode == X86_OP_MOV_TO_REG && insn->reg == to && rm_is(insn, from));
}

/* Restoring the stack pointer from anywhere but the frame pointer cannot be told from a switch. */
static bool switches_stacks(const struct x86_insn *insn)
{
	switch (insn->opcode) {
	case X86_OP_MOV_TO_RM:
		return rm_is(insn, X86_SP) && insn->reg != X86_BP;
	case X86_OP_MOV_TO_REG:
		return insn->reg == X86_SP && !rm_is(insn, X86_BP);
	case X86_OP_XCHG:
		return insn->reg == X86_SP || rm_is(insn, X86_SP);
	case X86_OP_LEA:
		return insn->reg == X86_SP && insn->rm.base != X86_SP && insn->rm.base != X86_BP;
	case X86_OP_POP:
		return insn->reg == X86_SP;
	default:
		return false;
	}
}

static struct x86_frame frame_at(struct x86_watch *watch, uint64_t address)
{
	const struct x86_frame *frame = x86_watch_frame(watch, address);

	if (frame)
		return *frame;
	if (watch->has_frame_pointer)
		return (struct x86_frame){ .base = X86_BP, .offset = 8 };
	return (struct x86_frame){ .base = X86_SP, .offset = watch->pushed };
}

static bool touches_word(const struct x86_insn *insn)
{
	if (insn->opcode == X86_OP_GROUP5)
		return insn->extension == X86_GROUP5_PUSH;
	return insn->is_wide && insn->opcode != X86_OP_LEA && insn->opcode != X86_OP_ARITH;
}

static bool uses_return_address(struct x86_watch *watch, const struct x86_insn *insn)
{
	const struct etr_operand *rm = &insn->rm;
	struct x86_frame frame;

	if (insn->opcode == X86_OP_POP) {
		frame = frame_at(watch, insn->address);
		return frame.base == X86_SP && frame.offset == 0;
	}
	/* Code that takes its frame pointer, or loads its caller's, is about to walk the stack. */
	if (insn->is_wide && !moves(insn, X86_BP, X86_SP) &&
	    (insn->opcode == X86_OP_MOV_TO_RM
		     ? insn->reg == X86_BP
		     : insn->opcode == X86_OP_MOV_TO_REG && rm_is(insn, X86_BP)))
		return frame_at(watch, insn->address).base == X86_BP;
	if (!rm->in_memory || rm->index != ETR_NO_REGISTER || rm->displacement < 0 ||
	    (rm->base != X86_SP && rm->base != X86_BP) || !touches_word(insn))
		return false;
	frame = frame_at(watch, insn->address);
	return rm->base == frame.base &&
	       (rm->displacement == frame.offset || (rm->base == X86_BP && !rm->displacement));
}

const char *x86_watch_step(struct x86_watch *watch, const struct x86_insn *insn)
{
	if (insn->flow == X86_NEXT && switches_stacks(insn))
		return "it switches stacks";
	if (uses_return_address(watch, insn))
		return "it reads its return address";
	if (insn->opcode == X86_OP_PUSH)
		watch->pushed += 8;
	else if (insn->opcode == X86_OP_ARITH && insn->extension == X86_ARITH_SUB &&
		 rm_is(insn, X86_SP))
		watch->pushed += insn->constant;
	else if (moves(insn, X86_SP, X86_BP))
		watch->has_frame_pointer = true;
	return NULL;
}

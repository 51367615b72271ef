/* The step from a frame to its caller, which is the same on a live stack and on a copy. */
#pragma once

#include <stdbool.h>

#include "unwinding.h"

enum etr_step {
	ETR_STEP_MADE,
	ETR_STEP_NO_MORE,
	ETR_STEP_FAILED,
};

/* Reads a word of the stack, or gives 0. The file that includes this one defines it. */
static __u64 etr_stack_word(const void *source, __u64 address);

/* The kernel's signal frame starts with a ucontext_t, which has the registers at these offsets. */
enum {
	ETR_SIGNAL_BP = 120,
	ETR_SIGNAL_BX = 128,
	ETR_SIGNAL_SP = 160,
	ETR_SIGNAL_IP = 168,
};

static inline __u64 etr_caller_sp(const struct etr_registers *now, const struct etr_rule *rule,
				  const void *source)
{
	__u8 kind = rule->kind;
	__u64 base = kind == ETR_RULE_BP || kind == ETR_RULE_AT_BP ? now->bp
		     : kind == ETR_RULE_BX			   ? now->bx
								   : now->sp;

	if (kind == ETR_RULE_PLT)
		return base + ((__s32)(now->ip % 16) >= rule->distance ? 16 : 8);
	base += rule->distance;
	if (kind < ETR_RULE_AT_SP)
		return base;
	return etr_stack_word(source, base) + (kind == ETR_RULE_AT_SP ? 8 : 0);
}

/* Turns @now into the registers of its caller. With @at_call, no frame has been set up yet. */
static inline __attribute__((always_inline)) enum etr_step
etr_step(struct etr_registers *now, struct etr_rule rule, bool at_call, const void *source)
{
	__u64 sp, ip_at, bp_at, bx_at;

	if (rule.kind == ETR_RULE_NONE && at_call)
		rule = (struct etr_rule){ .kind = ETR_RULE_SP, .distance = 8 };
	if (rule.kind == ETR_RULE_OUTERMOST || (rule.kind == ETR_RULE_NONE && !now->bp))
		return ETR_STEP_NO_MORE;
	if (rule.kind == ETR_RULE_UNKNOWN)
		return ETR_STEP_FAILED;
	if (rule.kind == ETR_RULE_NONE)
		rule = (struct etr_rule){ .kind = ETR_RULE_BP, .distance = 16, .bp = 2 };
	if (rule.kind == ETR_RULE_SIGNAL) {
		sp = etr_stack_word(source, now->sp + ETR_SIGNAL_SP);
		ip_at = now->sp + ETR_SIGNAL_IP;
		bp_at = now->sp + ETR_SIGNAL_BP;
		bx_at = now->sp + ETR_SIGNAL_BX;
	} else {
		sp = etr_caller_sp(now, &rule, source);
		ip_at = sp - 8;
		bp_at = rule.kind == ETR_RULE_AT_BP ? now->bp : rule.bp ? sp - 8ULL * rule.bp : 0;
		bx_at = rule.bx ? sp - 8ULL * rule.bx : 0;
	}
	now->ip = sp == now->sp ? 0 : etr_stack_word(source, ip_at);
	now->sp = sp;
	now->after_call = rule.kind != ETR_RULE_SIGNAL;
	if (bp_at)
		now->bp = etr_stack_word(source, bp_at);
	if (bx_at)
		now->bx = etr_stack_word(source, bx_at);
	return now->ip ? ETR_STEP_MADE : ETR_STEP_FAILED;
}

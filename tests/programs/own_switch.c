/* Two fibers that switch to each other with the program's own code, so no import betrays them. */
#include <stdint.h>
#include <stdio.h>

#include "traced.h"

/* Saves the running stack in *@from, and goes on with the one at @to. */
void switch_stacks(void **from, void *to);

__asm__(".text\n"
	".type switch_stacks, @function\n"
	"switch_stacks:\n"
	"	push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
	"	mov %rsp, (%rdi)\n"
	"	mov %rsi, %rsp\n"
	"	pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
	"	ret\n"
	".size switch_stacks, . - switch_stacks\n");

enum {
	FIBERS = 2,
	SAVED_REGISTERS = 6,
	STACK_WORDS = 4096
};

static uintptr_t stacks[FIBERS][STACK_WORDS] __attribute__((aligned(16)));
static void *fibers[FIBERS], *scheduler;
static int running, total;

TRACED void co_pause(void)
{
	switch_stacks(&fibers[running], scheduler);
	KEEP();
}

TRACED void co_add(int amount)
{
	co_pause();
	total = total * 10 + amount;
}

TRACED void co_body(void)
{
	co_add(1 + running);
	co_add(3 + running);
	for (;;)
		co_pause();
}

TRACED void co_resume(int fiber)
{
	running = fiber;
	switch_stacks(&scheduler, fibers[fiber]);
	KEEP();
}

int main(void)
{
	for (int i = 0; i < FIBERS; i++) {
		stacks[i][STACK_WORDS - 2] = (uintptr_t)co_body;
		fibers[i] = &stacks[i][STACK_WORDS - 2 - SAVED_REGISTERS];
	}
	for (int turn = 0; turn < 3 * FIBERS; turn++)
		co_resume(turn % FIBERS);
	printf("%d\n", total);
	return 0;
}

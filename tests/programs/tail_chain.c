/* With -O2, each function of the chain does some work and then jumps to the next. */
#include "traced.h"

static volatile int tally;

TRACED int chain_work(void)
{
	return ++tally;
}

TRACED int chain_third(void)
{
	chain_work();
	return 7;
}

TRACED int chain_second(void)
{
	chain_work();
	return chain_third();
}

TRACED int chain_first(void)
{
	chain_work();
	return chain_second();
}

TRACED int jump_through(int (*function)(void))
{
	return function();
}

TRACED int jump_before(int (*function)(void))
{
	return jump_through(function);
}

/* The last call of chain_third() has the stack pointer that chain_first() had. */
int main(void)
{
	return chain_first() + jump_before(chain_first) + chain_third() - 21;
}

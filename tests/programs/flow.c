/*
 * Ways in which control enters and leaves functions. `flow NAME...` plays those scenes, and the
 * functions of each begin with its name. tests/live/test_calls.py has the expected trees.
 */
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "traced.h"

static volatile int tally;
static const char *self;

#define LEAF(name)             \
	TRACED void name(void) \
	{                      \
		tally++;       \
	}

#define CALLER(name, ...)      \
	TRACED void name(void) \
	{                      \
		__VA_ARGS__;   \
		tally++;       \
	}

/* clang-format off */

static jmp_buf landing;

CALLER(jump_b, longjmp(landing, 1))
CALLER(jump_a, jump_b())
LEAF(jump_c)
CALLER(jump_main,
	if (!setjmp(landing))
		jump_a();
	jump_c();
	if (!setjmp(landing))
		jump_b();
	jump_c())

CALLER(wide_b, char room[40000]; __asm__ volatile("" :: "r"(room) : "memory"); longjmp(landing, 1))
CALLER(wide_a, char room[40000]; __asm__ volatile("" :: "r"(room) : "memory"); wide_b())
LEAF(wide_c)
CALLER(wide_main,
	if (!setjmp(landing))
		wide_a();
	wide_c())

TRACED void deep_down(int levels)
{
	if (levels > 1)
		deep_down(levels - 1);
	tally++;
}

CALLER(deep_main, deep_down(200))

LEAF(tail_impl)

TRACED void tail_wrap(void)
{
	tail_impl();
}

CALLER(tail_main, tail_wrap())

__attribute__((cold)) LEAF(cold_report)

TRACED int cold_check(int value)
{
	if (value < 0) {
		cold_report();
		tally += 3;
		return -1;
	}
	return value * 2;
}

CALLER(cold_main, tally += cold_check(1); tally += cold_check(-1))

LEAF(alias_one)
void alias_two(void) __attribute__((alias("alias_one")));
CALLER(alias_main, alias_one(); alias_two())

static void handle(int number, void (*handler)(void), int flags)
{
	struct sigaction action = { .sa_handler = (void (*)(int))handler, .sa_flags = flags };

	sigaction(number, &action, NULL);
}

LEAF(signal_work)
CALLER(signal_handler, signal_work())
CALLER(signal_raise, raise(SIGUSR1); signal_work())
CALLER(signal_main, handle(SIGUSR1, signal_handler, 0); signal_raise())

static sigjmp_buf signal_landing;
static char signal_stack[65536];

LEAF(altstack_work)
CALLER(altstack_handler, altstack_work())
CALLER(altstack_escape, siglongjmp(signal_landing, 1))
CALLER(altstack_raise, raise(SIGUSR1); altstack_work())
CALLER(altstack_main,
	sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) }, NULL);
	handle(SIGUSR1, altstack_handler, SA_ONSTACK);
	altstack_raise();
	handle(SIGUSR1, altstack_escape, SA_ONSTACK);
	if (!sigsetjmp(signal_landing, 1))
		altstack_raise();
	altstack_work())

enum { FIBERS = 3 };
static ucontext_t scheduler, fibers[FIBERS];
static char fiber_stacks[FIBERS][32768];
static int running;

LEAF(fiber_work)
CALLER(fiber_yield, swapcontext(&fibers[running], &scheduler))
CALLER(fiber_step, fiber_work(); fiber_yield(); fiber_work())
CALLER(fiber_body, fiber_step(); fiber_step())
CALLER(fiber_resume, swapcontext(&scheduler, &fibers[running]))

static void make_fiber(int i)
{
	getcontext(&fibers[i]);
	fibers[i].uc_stack = (stack_t){ .ss_sp = fiber_stacks[i], .ss_size = sizeof(fiber_stacks[i]) };
	fibers[i].uc_link = &scheduler;
	makecontext(&fibers[i], fiber_body, 0);
}

CALLER(fiber_main,
	for (int i = 0; i < FIBERS; i++)
		make_fiber(i);
	for (int turn = 0; turn < 3 * FIBERS; turn++) {
		running = turn % FIBERS;
		fiber_resume();
	})

static sem_t is_waiting;

CALLER(thread_quit, pthread_exit(NULL))
CALLER(thread_wait, sem_post(&is_waiting); for (;;) pause())

TRACED void *thread_body(void *waits)
{
	if (waits)
		thread_wait();
	else
		thread_quit();
	tally += 100;
	return NULL;
}

CALLER(thread_main,
	pthread_t thread;
	void *result;

	sem_init(&is_waiting, 0, 0);
	pthread_create(&thread, NULL, thread_body, NULL);
	pthread_join(thread, &result);
	pthread_create(&thread, NULL, thread_body, &is_waiting);
	sem_wait(&is_waiting);
	pthread_cancel(thread);
	pthread_join(thread, &result);
	tally += result == PTHREAD_CANCELED)

static void reap(pid_t child)
{
	int status;

	waitpid(child, &status, 0);
	tally += status;
}

static pid_t child;

LEAF(fork_work)
CALLER(fork_split, child = fork())
CALLER(fork_main,
	fork_split();
	fork_work();
	if (!child)
		_exit(3);
	reap(child))

CALLER(vfork_exec, execl(self, self, "alias", NULL); _exit(127))
CALLER(vfork_main,
	pid_t spawned = vfork(); /* NOLINT: it is what this scene is for */

	if (!spawned)
		vfork_exec();
	reap(spawned))

CALLER(exec_replace, execl(self, self, "alias", NULL))

TRACED void *exec_body(void *unused)
{
	exec_replace();
	return unused;
}

/* A thread that is not the first takes over the process, and with it the first one's id. */
CALLER(exec_main,
	pthread_t thread;

	pthread_create(&thread, NULL, exec_body, NULL);
	pthread_join(thread, NULL))

#define SCENE(name) { #name, name##_main }

static const struct {
	const char *name;
	void (*play)(void);
} scenes[] = {
	SCENE(jump), SCENE(wide), SCENE(deep), SCENE(tail), SCENE(cold), SCENE(alias), SCENE(signal),
	SCENE(altstack), SCENE(fiber), SCENE(thread), SCENE(fork), SCENE(vfork), SCENE(exec),
};

/* clang-format on */

int main(int argc, char **argv)
{
	self = argv[0];
	for (int word = 1; word < argc; word++)
		for (size_t i = 0; i < sizeof(scenes) / sizeof(scenes[0]); i++)
			if (strcmp(argv[word], scenes[i].name) == 0) {
				scenes[i].play();
				printf("%s %d\n", argv[word], tally);
				fflush(stdout);
			}
	return 7;
}

/* Testing the kernel for the clash between seccomp and return probes. */
#include "x86/seccomp.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"

enum {
	SYS_URETPROBE = 335
};

static sigjmp_buf on_sigill;

static void catch_sigill(int signal)
{
	siglongjmp(on_sigill, signal);
}

/* The kernel answers SIGILL to any caller but its own trampoline. Returns 0 for that, else errno.
 */
static int try_call(void)
{
	if (sigsetjmp(on_sigill, true))
		return 0;
	return syscall(SYS_URETPROBE) < 0 ? errno : 0;
}

static bool filter_stops_call(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };
	struct sigaction action = { .sa_handler = catch_sigill };
	sigset_t none;

	sigemptyset(&none);
	if (sigprocmask(SIG_SETMASK, &none, NULL) || sigaction(SIGILL, &action, NULL))
		return true;

	int error = try_call();

	/* Under a filter of etr's own, such as a container's, ENOSYS may be that filter's answer.
	 */
	if (error)
		return error != ENOSYS || prctl(PR_GET_SECCOMP) > 0;
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) || try_call();
}

bool x86_seccomp_breaks_return_probes(void)
{
	pid_t child = fork();
	int status;

	if (child < 0)
		return true;
	if (!child)
		_exit(filter_stops_call());
	while (waitpid(child, &status, 0) < 0)
		if (errno != EINTR)
			return true;
	return !WIFEXITED(status) || WEXITSTATUS(status);
}

/* bare_steps COUNT PROGRAM: the least that stepping a program can cost. */
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int status;
	pid_t child;

	if (argc < 3)
		return 2;
	child = fork();
	if (child == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execv(argv[2], argv + 2);
		_exit(127);
	}
	waitpid(child, &status, 0);
	for (long left = atol(argv[1]); left > 0; left--)
		if (ptrace(PTRACE_SINGLESTEP, child, 0, 0) || waitpid(child, &status, 0) < 0)
			return 1;
	ptrace(PTRACE_DETACH, child, 0, 0);
	return waitpid(child, &status, 0) < 0;
}

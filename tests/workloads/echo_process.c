/* Prints what a process inherits. With "signals", counts SIGUSR1 until the file "go" appears. */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

extern char** environ;
static volatile sig_atomic_t received;

static void count(int signal) { received += signal == SIGUSR1; }

static void count_signals(void) {
  signal(SIGUSR1, count);
  printf("ready %d\n", getppid());
  fflush(stdout);
  for (int told = 0; access("go", F_OK) != 0; usleep(1000)) {
    while (told < received) printf("got %d\n", ++told), fflush(stdout);
  }
  printf("total %d\n", received);
}

int main(int argc, char** argv) {
  if (argc == 2 && !strcmp(argv[1], "signals")) return count_signals(), 0;
  for (int at = 0; at < argc; ++at) printf("argument [%s]\n", argv[at]);
  for (char** entry = environ; *entry; ++entry) printf("variable %s\n", *entry);
  char line[256];
  for (FILE* status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);) {
    if (!strncmp(line, "SigBlk", 6) || !strncmp(line, "SigIgn", 6)) fputs(line, stdout);
  }
  DIR* files = opendir("/proc/self/fd");
  for (struct dirent* file; (file = readdir(files));) printf("file %s\n", file->d_name);
}

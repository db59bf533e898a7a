// Package process runs a command so that it cannot outlive the lock that it
// runs under. It knows no database.
//
// # Linux
//
// The command leads a process group, and every signal goes to the whole group.
// One that ends it also goes to its descendants in other groups, as timeout and
// a shell with job control make them: see family. A process that leaves the
// session (setsid) or that this user may not signal (sudo) is out of reach.
//
// Start runs this binary again in up to three small roles, so it needs no shell:
//
//   - The gate becomes the command, but only once the watcher is ready. So the
//     command never runs unwatched.
//   - The watcher, in a session of its own, kills the family when its pipe from
//     this process closes or the deadline passes. If the watcher is killed, this
//     process kills the family.
//   - The witness joins the group of an attached command that has a terminal,
//     and shows what the terminal sent there.
//
// An attached command shares the terminal as under flock, with two differences.
// Ctrl-C waits for the command, where flock dies and leaves it running. And when
// a script's command has used the terminal, and another part of that script then
// uses it while the command still runs, the script may stop until "fg".
//
// No system call both moves the terminal and wakes a group. So a Ctrl-Z in the
// instant in which the command is given the terminal can be lost, be obeyed again
// after "fg", or leave the shell without its terminal.
//
// SIGHUP, SIGINT and SIGTSTP stay ignored if they were ignored on entry, and
// SIGQUIT with SIGINT. The Go runtime forgets that any other signal was.
//
// # macOS
//
// Compiled, never run. The design is the same, but signals reach only the command's
// own group, ReapOrphans has nothing to do, and Ctrl-Z stops this process with SIGSTOP.
//
// # Windows
//
// Compiled, never run. The command starts inside a job object, which kills it
// and its descendants when this process dies. Terminate is the same as Kill.
// KillAt is a timer in this process, so it waits while this process is
// suspended. No signal is forwarded: the console sends Ctrl-C to the command.
// A pipe for its output is closed a second after it ends.
package process

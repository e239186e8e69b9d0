/* Running without the GIL, and heeding Ctrl-C. Python's handler only notes a signal for the main
 * thread's next bytecode, which an endless run never reaches. So while that thread runs an engine,
 * a handler in front cancels the run. */
#include "extension.h"

#include <signal.h>
#include <stdatomic.h>

static unsigned long main_thread;
static _Atomic(ig_context *) interruptible;
static struct sigaction usual_action;

bool ig_py_set_up_interrupts(void) {
    sigaction(SIGINT, NULL, &usual_action);
    PyObject *identity = PyObject_CallMethod(ig_py_bridge, "main_thread", NULL);
    if (!identity) return false;
    main_thread = PyLong_AsUnsignedLong(identity);
    Py_DECREF(identity);
    return !PyErr_Occurred();
}

static void on_interrupt(int number, siginfo_t *info, void *machine) {
    if (usual_action.sa_handler == SIG_IGN) return;
    if (usual_action.sa_handler == SIG_DFL) {
        sigaction(number, &usual_action, NULL);
        raise(number);
        return;
    }
    if (usual_action.sa_flags & SA_SIGINFO)
        usual_action.sa_sigaction(number, info, machine);
    else
        usual_action.sa_handler(number);
    ig_context *context = interruptible;
    if (context) ig_context_cancel(context);
}

static ig_status run_interruptibly(ig_context *context) {
    /* A log handler may run an engine inside a run. */
    if (PyThread_get_thread_ident() != main_thread || interruptible) return ig_context_run(context);
    struct sigaction action = {.sa_sigaction = on_interrupt, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    interruptible = context;
    sigaction(SIGINT, &action, &usual_action);
    ig_status status = ig_context_run(context);
    sigaction(SIGINT, &usual_action, NULL);
    interruptible = NULL;
    return status;
}

bool ig_py_prepare(ig_context *context) {
    PyThreadState *thread = PyEval_SaveThread();
    ig_status status = ig_context_prepare(context);
    PyEval_RestoreThread(thread);
    return ig_py_check(status);
}

/* Starts again if the program's own handler for Ctrl-C raises nothing. */
bool ig_py_execute(ig_context *context, const ig_py_stoppable *stoppable) {
    while (PyErr_CheckSignals() == 0 && ig_py_may_go_on(stoppable)) {
        PyThreadState *thread = PyEval_SaveThread();
        ig_status status = run_interruptibly(context);
        PyEval_RestoreThread(thread);
        if (!status || ig_status_code(status) != IG_CANCELLED) return ig_py_check(status);
        ig_status_free(status);
        if (!ig_py_prepare(context)) break; /* so that no cancel is lost before the next start */
    }
    return false;
}

ig_status ig_py_run_released(ig_context *context) {
    PyGILState_STATE gil = PyGILState_Ensure();
    bool done = ig_py_prepare(context) && ig_py_execute(context, &(ig_py_stoppable){0});
    PyGILState_Release(gil);
    return done ? IG_OK : ig_fail(IG_CANCELLED, "the run raised an exception");
}

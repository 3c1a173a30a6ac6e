// Compiled against one CPython's own headers, it prints that version's rows. scripts/python-layouts runs it.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#include <stddef.h>
#include <stdio.h>

#define VALUE(field, value) printf("  .%s = %zu,\n", #field, (size_t)(value))
#define OFFSET(field, type, member) VALUE(field, offsetof(type, member))
#define PUBLISHED(field, first, second) \
  printf("PYTHON_DEBUG_OFFSET(%d, %s, %zu, %zu)\n", PY_MINOR_VERSION, #field, (size_t)(first), (size_t)(second))
#define AT(member) offsetof(_Py_DebugOffsets, member)

static void print_runtime(void) {
  OFFSET(main_interpreter, _PyRuntimeState, interpreters.main);
  OFFSET(finalizing, _PyRuntimeState, _finalizing);
#if PY_MINOR_VERSION >= 12
  OFFSET(gil, PyInterpreterState, ceval.gil);
#else
  OFFSET(gil, _PyRuntimeState, ceval.gil);
#endif
  OFFSET(gil_holder, struct _gil_runtime_state, last_holder);
  OFFSET(gil_locked, struct _gil_runtime_state, locked);
  // A mutex's size is the one thing in these layouts that differs between CPUs.
  printf("  .gil_size = %zu + 2 * sizeof(pthread_mutex_t),\n",
         sizeof(struct _gil_runtime_state) - 2 * sizeof(pthread_mutex_t));
#if PY_MINOR_VERSION >= 11
  OFFSET(first_thread, PyInterpreterState, threads.head);
#else
  OFFSET(first_thread, PyInterpreterState, tstate_head);
#endif
  OFFSET(collecting, PyInterpreterState, gc.collecting);
}

static void print_thread(void) {
  OFFSET(next_thread, PyThreadState, next);
  OFFSET(thread_id, PyThreadState, thread_id);
#if PY_MINOR_VERSION >= 13
  OFFSET(current_frame, PyThreadState, current_frame);
#elif PY_MINOR_VERSION >= 11
  OFFSET(current_frame, _PyCFrame, current_frame);
  OFFSET(c_frame, PyThreadState, cframe);
  OFFSET(previous_c_frame, _PyCFrame, previous);
#else
  OFFSET(current_frame, PyThreadState, frame);
#endif
#if PY_MINOR_VERSION == 10
  OFFSET(c_frame, PyThreadState, cframe);
  OFFSET(previous_c_frame, CFrame, previous);
#endif
}

static void print_frame(void) {
#if PY_MINOR_VERSION >= 13
  OFFSET(previous_frame, _PyInterpreterFrame, previous);
  OFFSET(code, _PyInterpreterFrame, f_executable);
  OFFSET(instruction, _PyInterpreterFrame, instr_ptr);
#elif PY_MINOR_VERSION >= 11
  OFFSET(previous_frame, _PyInterpreterFrame, previous);
  OFFSET(code, _PyInterpreterFrame, f_code);
  OFFSET(instruction, _PyInterpreterFrame, prev_instr);
#else
  OFFSET(previous_frame, PyFrameObject, f_back);
  OFFSET(code, PyFrameObject, f_code);
  OFFSET(instruction, PyFrameObject, f_lasti);
#endif
#if PY_MINOR_VERSION >= 12
  OFFSET(entry, _PyInterpreterFrame, owner);
#elif PY_MINOR_VERSION == 11
  OFFSET(entry, _PyInterpreterFrame, is_entry);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
  OFFSET(bytecode_copy, _PyInterpreterFrame, tlbc_index);
#endif
}

static void print_code(void) {
#if PY_MINOR_VERSION >= 11
  OFFSET(name, PyCodeObject, co_qualname);
#else
  OFFSET(name, PyCodeObject, co_name);
#endif
  OFFSET(filename, PyCodeObject, co_filename);
#if PY_MINOR_VERSION >= 10
  OFFSET(line_table, PyCodeObject, co_linetable);
#else
  OFFSET(line_table, PyCodeObject, co_lnotab);
#endif
  OFFSET(first_line, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION >= 11
  OFFSET(bytecode, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
  OFFSET(bytecode_copies, PyCodeObject, co_tlbc);
#endif
  OFFSET(text_state, PyASCIIObject, state);
  const PyASCIIObject text = {.state = {.kind = 1}};
  unsigned state = 0;
  memcpy(&state, &text.state, sizeof(state));
  VALUE(width_bit, __builtin_ctz(state));
  VALUE(ascii_data, sizeof(PyASCIIObject));
  VALUE(wide_data, sizeof(PyCompactUnicodeObject));
  OFFSET(bytes_data, PyBytesObject, ob_sval);
}

static void print_exceptions(void) {
  OFFSET(tuple_items, PyTupleObject, ob_item);
#if PY_MINOR_VERSION >= 12
  OFFSET(raised, PyThreadState, current_exception);
#else
  OFFSET(raised, PyThreadState, curexc_value);
  OFFSET(raised_type, PyThreadState, curexc_type);
  OFFSET(raised_traceback, PyThreadState, curexc_traceback);
#endif
  OFFSET(handled, PyThreadState, exc_info);
  OFFSET(handled_value, _PyErr_StackItem, exc_value);
  OFFSET(previous_handled, _PyErr_StackItem, previous_item);
  OFFSET(exception_arguments, PyBaseExceptionObject, args);
  OFFSET(exception_traceback, PyBaseExceptionObject, traceback);
  OFFSET(exception_context, PyBaseExceptionObject, context);
  OFFSET(exception_cause, PyBaseExceptionObject, cause);
  OFFSET(exception_suppresses, PyBaseExceptionObject, suppress_context);
  OFFSET(error_path, PyOSErrorObject, filename);
#if PY_MINOR_VERSION >= 11
  OFFSET(frame_data, PyFrameObject, f_frame);
#endif
}

// A free-threaded build publishes its own in the same places.
static void print_published(void) {
#if PY_MINOR_VERSION >= 13 && !defined(Py_GIL_DISABLED)
  PUBLISHED(finalizing, AT(runtime_state.finalizing), 0);
  PUBLISHED(gil, AT(interpreter_state.ceval_gil), 0);
  PUBLISHED(first_thread, AT(interpreter_state.threads_head), 0);
  PUBLISHED(collecting, AT(interpreter_state.gc), AT(gc.collecting));
  PUBLISHED(next_thread, AT(thread_state.next), 0);
  PUBLISHED(thread_id, AT(thread_state.thread_id), 0);
  PUBLISHED(current_frame, AT(thread_state.current_frame), 0);
  PUBLISHED(previous_frame, AT(interpreter_frame.previous), 0);
  PUBLISHED(code, AT(interpreter_frame.executable), 0);
  PUBLISHED(instruction, AT(interpreter_frame.instr_ptr), 0);
  PUBLISHED(entry, AT(interpreter_frame.owner), 0);
  PUBLISHED(name, AT(code_object.qualname), 0);
  PUBLISHED(filename, AT(code_object.filename), 0);
  PUBLISHED(line_table, AT(code_object.linetable), 0);
  PUBLISHED(first_line, AT(code_object.firstlineno), 0);
  PUBLISHED(bytecode, AT(code_object.co_code_adaptive), 0);
  PUBLISHED(text_state, AT(unicode_object.state), 0);
  PUBLISHED(ascii_data, AT(unicode_object.asciiobject_size), 0);
  PUBLISHED(bytes_data, AT(bytes_object.ob_sval), 0);
#endif
}

int main(void) {
  printf("PYTHON_LAYOUT(\n");
  VALUE(minor, PY_MINOR_VERSION);
  VALUE(header_growth, sizeof(PyObject) - 16);
  print_runtime();
  print_thread();
  print_frame();
  print_code();
  print_exceptions();
  printf(")\n");
  print_published();
}

/*
 * native.c
 *		idgen._native, the Python module over libidgen.
 *
 * It keeps to the stable ABI, so one build serves Python 3.11 and later.  The
 * GIL protects a Generator's fields, and is released around calls that wait.
 */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <idgen.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "sigterm.h"

typedef struct Generator
{
	PyObject ob_base;
	idgen *handle;
	bool closed;

	/* What a forked child needs to open a handle of its own */
	char *registries;
	idgen_options options;
} Generator;

/* Raises the exception for a result of libidgen, and returns NULL. */
static PyObject *
raise_error(idgen_result result, const char *message)
{
	PyObject *errors = PyImport_ImportModule("idgen._errors");
	PyObject *error;

	if (errors == NULL)
		return NULL;
	error = PyObject_CallMethod(errors, "make_error", "iy", result, message);
	if (error != NULL)
		PyErr_SetObject((PyObject *) Py_TYPE(error), error);
	Py_XDECREF(error);
	Py_DECREF(errors);
	return NULL;
}

static PyObject *
id_or_error(idgen_result result, const int64_t *id)
{
	return result == IDGEN_OK ? PyLong_FromLongLong(*id)
							  : raise_error(result, idgen_error_message());
}

static PyObject *
text_or_error(idgen_result result, const char *text)
{
	return result == IDGEN_OK ? PyUnicode_FromString(text)
							  : raise_error(result, idgen_error_message());
}

/*
 * Opens a handle for this process, or raises an exception.  An inherited one
 * is not freed, because another thread may be in a call on it.
 */
static bool
open_handle(Generator *self)
{
	idgen *handle;
	idgen_result result = idgen_open(self->registries, &self->options, &handle);

	if (result != IDGEN_OK)
	{
		raise_error(result, idgen_error_message());
		return false;
	}
	self->handle = handle;
	release_on_sigterm();
	return true;
}

/* Makes IDs, or raises an exception. */
static bool
make_ids(Generator *self, int64_t *ids, size_t count)
{
	while (!self->closed)
	{
		idgen *handle = self->handle;
		PyThreadState *thread = PyEval_SaveThread();
		idgen_result result = idgen_next_batch(handle, ids, count);

		if (result == IDGEN_ERROR_CLOSED)
			yield_to_sigterm();
		PyEval_RestoreThread(thread);
		if (result == IDGEN_OK)
			return true;
		if (result != IDGEN_ERROR_FORKED)
		{
			raise_error(result, idgen_error_message());
			return false;
		}

		/* Of the threads that notice the fork, only the first opens one. */
		if (!self->closed && self->handle == handle && !open_handle(self))
			return false;
	}
	raise_error(IDGEN_ERROR_CLOSED, "the generator is closed");
	return false;
}

static PyObject *
generator_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
	static char *names[] = {"registries",		 "sequence_bits",
							"max_clock_wait_ms", "max_clock_lead_ms",
							"lease_wait_ms",	 NULL};
	idgen_options options = IDGEN_OPTIONS_INIT;
	long long lead_ms = options.max_clock_lead_ms;
	const char *registries;
	Generator *self;

	if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "s|$iiLi:Generator",
									 names, &registries, &options.sequence_bits,
									 &options.max_clock_wait_ms, &lead_ms,
									 &options.lease_wait_ms))
		return NULL;
	options.max_clock_lead_ms = lead_ms;
	options.shutdown_at_exit = true;

	self = (Generator *) PyType_GenericAlloc(type, 0);
	if (self == NULL)
		return NULL;
	self->options = options;
	self->registries = strdup(registries);
	if (self->registries == NULL)
		PyErr_NoMemory();
	else if (open_handle(self))
		return (PyObject *) self;
	Py_DECREF((PyObject *) self);
	return NULL;
}

static void
generator_dealloc(Generator *self)
{
	PyObject *type = (PyObject *) Py_TYPE((PyObject *) self);
	PyThreadState *thread = PyEval_SaveThread();

	idgen_close(self->handle);
	PyEval_RestoreThread(thread);
	free(self->registries);
	PyObject_Free(self);
	Py_DECREF(type);
}

static PyObject *
generator_next(PyObject *self, PyObject *unused)
{
	int64_t id;

	if (!make_ids((Generator *) self, &id, 1))
		return NULL;
	return PyLong_FromLongLong(id);
}

static PyObject *
list_of_ids(const int64_t *ids, Py_ssize_t count)
{
	PyObject *list = PyList_New(count);

	for (Py_ssize_t i = 0; list != NULL && i < count; i++)
	{
		PyObject *id = PyLong_FromLongLong(ids[i]);

		if (id == NULL || PyList_SetItem(list, i, id) != 0)
			Py_CLEAR(list);
	}
	return list;
}

static PyObject *
generator_next_batch(PyObject *self, PyObject *argument)
{
	Py_ssize_t count;
	int64_t *ids;
	PyObject *list = NULL;

	if (!PyArg_Parse(argument, "n:next_batch", &count))
		return NULL;
	if (count < 0 || count > IDGEN_MAX_BATCH)
		return PyErr_Format(PyExc_ValueError,
							"count must be from 0 to %d, not %zd",
							IDGEN_MAX_BATCH, count);
	ids = PyMem_Calloc(count, sizeof(*ids));
	if (ids == NULL)
		return PyErr_NoMemory();
	if (make_ids((Generator *) self, ids, count))
		list = list_of_ids(ids, count);
	PyMem_Free(ids);
	return list;
}

/* Releases the lease.  The handle is freed with the object. */
static PyObject *
generator_close(PyObject *object, PyObject *unused)
{
	Generator *self = (Generator *) object;
	PyThreadState *thread;

	self->closed = true;
	thread = PyEval_SaveThread();
	idgen_shutdown(self->handle);
	PyEval_RestoreThread(thread);
	return Py_NewRef(Py_None);
}

static PyObject *
generator_enter(PyObject *self, PyObject *unused)
{
	return Py_NewRef(self);
}

static PyObject *
unix_ms(PyObject *module, PyObject *argument)
{
	long long id;

	if (!PyArg_Parse(argument, "L:timestamp", &id))
		return NULL;
	return PyLong_FromLongLong(idgen_timestamp(id));
}

static PyObject *
to_text(PyObject *module, PyObject *argument)
{
	long long id;
	char text[IDGEN_TEXT_SIZE];

	if (!PyArg_Parse(argument, "L:to_text", &id))
		return NULL;
	return text_or_error(idgen_to_text(id, text), text);
}

static PyObject *
from_text(PyObject *module, PyObject *argument)
{
	const char *text;
	Py_ssize_t length;
	int64_t id;

	if (!PyArg_Parse(argument, "s#:from_text", &text, &length))
		return NULL;
	return id_or_error(idgen_from_text(text, length, &id), &id);
}

static PyObject *
hide(PyObject *module, PyObject *arguments)
{
	long long id;
	Py_buffer key;
	char text[IDGEN_TEXT_SIZE];
	idgen_result result;

	if (!PyArg_ParseTuple(arguments, "Ly*:hide", &id, &key))
		return NULL;
	result = idgen_hide(id, key.buf, key.len, text);
	PyBuffer_Release(&key);
	return text_or_error(result, text);
}

static PyObject *
reveal(PyObject *module, PyObject *arguments)
{
	const char *text;
	Py_ssize_t length;
	Py_buffer key;
	int64_t id;
	idgen_result result;

	if (!PyArg_ParseTuple(arguments, "s#y*:reveal", &text, &length, &key))
		return NULL;
	result = idgen_reveal(text, length, key.buf, key.len, &id);
	PyBuffer_Release(&key);
	return id_or_error(result, &id);
}

/* A docstring that begins with a signature, for help() and inspect */
#define DOC(signature, text) signature "\n--\n\n" text

static PyMethodDef generator_methods[] = {
	{"next", generator_next, METH_NOARGS,
	 DOC("next($self, /)", "Return a new ID.")},
	{"next_batch", generator_next_batch, METH_O,
	 DOC("next_batch($self, count, /)",
		 "Return up to 1,000,000 new IDs, ascending.")},
	{"close", generator_close, METH_NOARGS,
	 DOC("close($self, /)",
		 "Release the lease.  Calls for IDs then raise ClosedError.")},
	{"__enter__", generator_enter, METH_NOARGS, NULL},
	{"__exit__", generator_close, METH_VARARGS, NULL},
	{NULL}};

static PyType_Slot generator_slots[] = {
	{Py_tp_new, generator_new},
	{Py_tp_dealloc, generator_dealloc},
	{Py_tp_methods, generator_methods},
	{Py_tp_doc,
	 DOC("Generator(registries, *, sequence_bits=12, max_clock_wait_ms=10, "
		 "max_clock_lead_ms=5000, lease_wait_ms=5000)",
		 "Makes IDs under a lease from one of the registries, which are libpq\n"
		 "connection strings separated by \";\".  Threads may share it, and a\n"
		 "forked child takes a lease of its own at its first call.")},
	{0, NULL}};

static PyType_Spec generator_spec = {
	.name = "idgen.Generator",
	.basicsize = sizeof(Generator),
	.flags = Py_TPFLAGS_DEFAULT,
	.slots = generator_slots,
};

static PyMethodDef functions[] = {
	{"unix_ms", unix_ms, METH_O,
	 DOC("unix_ms(id, /)", "Return an ID's time, in Unix milliseconds.")},
	{"to_text", to_text, METH_O,
	 DOC("to_text(id, /)", "Return 13 characters that sort like the ID.")},
	{"from_text", from_text, METH_O,
	 DOC("from_text(text, /)", "Return the ID that to_text() was given.")},
	{"hide", hide, METH_VARARGS,
	 DOC("hide(id, key, /)",
		 "Return 13 characters that show neither time nor order.\n"
		 "The key has at least 16 bytes.")},
	{"reveal", reveal, METH_VARARGS,
	 DOC("reveal(text, key, /)",
		 "Return the ID that hide() was given.  A wrong key gives another.")},
	{NULL}};

static int
add_generator_type(PyObject *module)
{
	PyObject *type = PyType_FromSpec(&generator_spec);
	int result = PyModule_AddObjectRef(module, "Generator", type);

	Py_XDECREF(type);
	return result;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC
PyInit__native(void)
{
	static PyModuleDef_Slot slots[] = {{Py_mod_exec, add_generator_type},
									   {0, NULL}};
	static PyModuleDef module = {PyModuleDef_HEAD_INIT,
								 .m_name = "idgen._native",
								 .m_methods = functions, .m_slots = slots};

	return PyModuleDef_Init(&module);
}

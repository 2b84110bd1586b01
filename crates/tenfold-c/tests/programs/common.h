// Short ways to build and run a graph. The programs run in the repository's root, and may write in
// the folder that SCRATCH names.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

#define FIXTURES "crates/tenfold/tests/fixtures/"

// An array of a type, and then its length.
#define LIST(type, ...) (type[]){__VA_ARGS__}, (int)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define OUTPUTS(...) LIST(TF_Output, __VA_ARGS__)
#define SHAPE(...) LIST(int64_t, __VA_ARGS__)
#define SCALAR NULL, 0
#define NONE NULL, 0
#define FLOATS(...) \
  (float[]) { __VA_ARGS__ }

#define START(type, ...) with_inputs(type, OUTPUTS(__VA_ARGS__))
#define OP(type, ...) finish(START(type, __VA_ARGS__))
#define CHECK() check(__LINE__)

// What the functions below work on.
static TF_Status* status;
static TF_Graph* graph;
static TF_Session* session;

static inline void check(int line) {
  if (TF_GetCode(status) != TF_OK) {
    fprintf(stderr, "line %d: code %d: %s\n", line, TF_GetCode(status), TF_Message(status));
    exit(1);
  }
}

static inline void open_session(void) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  session = TF_NewSession(graph, options, status);
  CHECK();
  TF_DeleteSessionOptions(options);
}

static inline void load(const char* path, const char* tag) {
  TF_SessionOptions* options = TF_NewSessionOptions();
  graph = TF_NewGraph();
  session = TF_LoadSessionFromSavedModel(options, NULL, path, &tag, 1, graph, NULL, status);
  TF_DeleteSessionOptions(options);
}

// The graph goes first, which its session must outlive.
static inline void close_all(void) {
  TF_DeleteGraph(graph);
  if (session) TF_DeleteSession(session, status);
  graph = NULL;
  session = NULL;
}

// Runs `test` on a new graph and session.
static inline void section(const char* title, void (*test)(void)) {
  printf("== %s\n", title);
  status = TF_NewStatus();
  graph = TF_NewGraph();
  open_session();
  test();
  close_all();
  TF_DeleteStatus(status);
}

static inline TF_Tensor* tensor(TF_DataType type, const int64_t* dims, int rank, const void* data) {
  size_t bytes = TF_DataTypeSize(type);
  for (int axis = 0; axis < rank; axis++) bytes *= dims[axis];
  TF_Tensor* made = TF_AllocateTensor(type, dims, rank, bytes);
  if (bytes) memcpy(TF_TensorData(made), data, bytes);
  return made;
}

static inline void free_strings(void* data, size_t bytes, void* unused) {
  (void)unused;
  for (size_t at = 0; at < bytes / sizeof(TF_TString); at++) {
    TF_StringDealloc((TF_TString*)data + at);
  }
  free(data);
}

// A vector, or with the rank 0 a scalar. It is filled after it is made, as bindings do.
static inline TF_Tensor* strings(int rank, const char* const* texts, int count) {
  const int64_t size = count;
  TF_TString* data = malloc(count * sizeof *data);
  TF_Tensor* made =
      TF_NewTensor(TF_STRING, &size, rank, data, count * sizeof *data, free_strings, NULL);
  for (int at = 0; at < count; at++) {
    TF_TString_Init(&data[at]);
    TF_TString_Copy(&data[at], texts[at], strlen(texts[at]));
  }
  return made;
}

static inline TF_Output named(const char* name, int index) {
  return (TF_Output){TF_GraphOperationByName(graph, name), index};
}

static inline TF_OperationDescription* with_inputs(const char* type, const TF_Output* inputs,
                                                   int count) {
  static int number;
  char name[64];
  snprintf(name, sizeof name, "%s_%d", type, number++);
  TF_OperationDescription* desc = TF_NewOperation(graph, type, name);
  for (int at = 0; at < count; at++) TF_AddInput(desc, inputs[at]);
  return desc;
}

static inline TF_Output finish(TF_OperationDescription* desc) {
  TF_Output output = {TF_FinishOperation(desc, status), 0};
  CHECK();
  return output;
}

// It deletes `value`.
static inline TF_Output constant(TF_Tensor* value) {
  TF_OperationDescription* desc = with_inputs("Const", NONE);
  TF_SetAttrType(desc, "dtype", TF_TensorType(value));
  TF_SetAttrTensor(desc, "value", value, status);
  CHECK();
  TF_Output output = finish(desc);
  TF_DeleteTensor(value);
  return output;
}

static inline TF_Output floats(const int64_t* dims, int rank, const float* data) {
  return constant(tensor(TF_FLOAT, dims, rank, data));
}

static inline TF_Output number(float value) { return floats(SCALAR, &value); }

static inline TF_Output integer(int32_t value) {
  return constant(tensor(TF_INT32, SCALAR, &value));
}

// A placeholder or a variable.
static inline TF_Output source(const char* type, const char* name, TF_DataType dtype,
                               const int64_t* dims, int rank) {
  TF_OperationDescription* desc = TF_NewOperation(graph, type, name);
  TF_SetAttrType(desc, "dtype", dtype);
  TF_SetAttrShape(desc, "shape", dims, rank);
  if (!strcmp(type, "VarHandleOp")) TF_SetAttrString(desc, "shared_name", name, strlen(name));
  return finish(desc);
}

static inline TF_Output read_variable(TF_Output handle) {
  TF_OperationDescription* desc = START("ReadVariableOp", handle);
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  return finish(desc);
}

static inline TF_Output group(const TF_Output* members, int count) {
  TF_OperationDescription* desc = with_inputs("NoOp", NONE);
  for (int at = 0; at < count; at++) TF_AddControlInput(desc, members[at].oper);
  return finish(desc);
}

// It deletes `value`.
static inline void print_tensor(TF_Tensor* value) {
  printf(" [");
  for (int axis = 0; axis < TF_NumDims(value); axis++) {
    printf(axis ? " %d" : "%d", (int)TF_Dim(value, axis));
  }
  printf("]");
  const void* data = TF_TensorData(value);
  for (int64_t at = 0; at < TF_TensorElementCount(value); at++) {
    const TF_DataType type = TF_TensorType(value);
    if (type == TF_FLOAT) {
      const float item = ((const float*)data)[at];
      printf(" %.3f", item < 0 && item > -0.0005 ? 0.0 : item + 0.0);
    } else if (type == TF_STRING) {
      const TF_TString* text = (const TF_TString*)data + at;
      printf(" '%.*s'", (int)TF_TString_GetSize(text), TF_TString_GetDataPointer(text));
    } else if (type == TF_BOOL) {
      printf(" %d", ((const unsigned char*)data)[at]);
    } else {
      printf(" %ld", type == TF_INT32 ? ((const int32_t*)data)[at] : ((const int64_t*)data)[at]);
    }
  }
  TF_DeleteTensor(value);
}

// The feeds of the runs that follow.
static TF_Output fed[4];
static TF_Tensor* fed_values[4];
static int fed_count;

static inline void feed(TF_Output at, TF_Tensor* value) {
  fed[fed_count] = at;
  fed_values[fed_count++] = value;
}

static inline void stop_feeding(void) {
  while (fed_count) TF_DeleteTensor(fed_values[--fed_count]);
}

static inline void run_for_effect(TF_Output target) {
  const TF_Operation* targets[] = {target.oper};
  TF_SessionRun(session, NULL, fed, fed_values, fed_count, NULL, NULL, 0, targets, 1, NULL, status);
}

// Prints the values of `fetches`, or the code of the failure.
static inline void show(const char* label, const TF_Output* fetches, int count) {
  TF_Tensor* values[8];
  TF_SessionRun(session, NULL, fed, fed_values, fed_count, fetches, values, count, NULL, 0, NULL,
                status);
  printf("%s:", label);
  if (TF_GetCode(status) != TF_OK) printf(" code %d", TF_GetCode(status));
  for (int at = 0; at < count && TF_GetCode(status) == TF_OK; at++) print_tensor(values[at]);
  printf("\n");
}

// Some of TensorFlow's functions leave a status as it was when they succeed.
static inline void show_code(const char* label) {
  printf("%s: code %d\n", label, TF_GetCode(status));
  TF_SetStatus(status, TF_OK, "");
}

static inline void show_shape(const char* label, TF_Output output) {
  int64_t dims[8];
  const int rank = TF_GraphGetTensorNumDims(graph, output, status);
  TF_GraphGetTensorShape(graph, output, dims, rank, status);
  CHECK();
  printf("%s: rank %d", label, rank);
  for (int axis = 0; axis < rank; axis++) printf(" %d", (int)dims[axis]);
  printf("\n");
}

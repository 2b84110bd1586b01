// TensorFlow's C API, as Tenfold has it. Generated from crates/tenfold-c/src/api; do not edit.
//
// A pointer that is not null must be valid during the call, for as many items as its count says.
// A status may be null. A function that has none gives null or zero for a wrong argument.

#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TFE_Context TFE_Context;
typedef struct TFE_ContextOptions TFE_ContextOptions;
typedef struct TFE_Op TFE_Op;
typedef struct TFE_TensorDebugInfo TFE_TensorDebugInfo;
typedef struct TFE_TensorHandle TFE_TensorHandle;
typedef struct TF_ApiDefMap TF_ApiDefMap;
typedef struct TF_DeprecatedSession TF_DeprecatedSession;
typedef struct TF_DeviceList TF_DeviceList;
typedef struct TF_Function TF_Function;
typedef struct TF_FunctionOptions TF_FunctionOptions;
typedef struct TF_Graph TF_Graph;
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;
typedef struct TF_ImportGraphDefResults TF_ImportGraphDefResults;
typedef struct TF_Library TF_Library;
typedef struct TF_Operation TF_Operation;
typedef struct TF_OperationDescription TF_OperationDescription;
typedef struct TF_Server TF_Server;
typedef struct TF_Session TF_Session;
typedef struct TF_SessionOptions TF_SessionOptions;
typedef struct TF_Status TF_Status;
typedef struct TF_Tensor TF_Tensor;

typedef enum TF_Code {
  TF_OK = 0,
  TF_CANCELLED = 1,
  TF_UNKNOWN = 2,
  TF_INVALID_ARGUMENT = 3,
  TF_DEADLINE_EXCEEDED = 4,
  TF_NOT_FOUND = 5,
  TF_ALREADY_EXISTS = 6,
  TF_PERMISSION_DENIED = 7,
  TF_RESOURCE_EXHAUSTED = 8,
  TF_FAILED_PRECONDITION = 9,
  TF_ABORTED = 10,
  TF_OUT_OF_RANGE = 11,
  TF_UNIMPLEMENTED = 12,
  TF_INTERNAL = 13,
  TF_UNAVAILABLE = 14,
  TF_DATA_LOSS = 15,
  TF_UNAUTHENTICATED = 16,
} TF_Code;

typedef void (*TF_PayloadVisitor)(const char* key, const char* value, void* capture);

typedef void (*TF_BufferDeallocator)(void* data, size_t length);

typedef struct TF_Buffer {
  const void* data;
  size_t length;
  TF_BufferDeallocator data_deallocator;
} TF_Buffer;

typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,
  TF_TSTR_LARGE = 1,
  TF_TSTR_OFFSET = 2,
  TF_TSTR_VIEW = 3,
} TF_TString_Type;

// An element of a string tensor. Use it only through the `TF_String` functions.
typedef struct TF_TString {
  size_t words[3];
} TF_TString;

typedef enum TF_DataType {
  TF_FLOAT = 1,
  TF_DOUBLE = 2,
  TF_INT32 = 3,
  TF_UINT8 = 4,
  TF_INT16 = 5,
  TF_INT8 = 6,
  TF_STRING = 7,
  TF_COMPLEX64 = 8,
  TF_COMPLEX = 8,
  TF_INT64 = 9,
  TF_BOOL = 10,
  TF_QINT8 = 11,
  TF_QUINT8 = 12,
  TF_QINT32 = 13,
  TF_BFLOAT16 = 14,
  TF_QINT16 = 15,
  TF_QUINT16 = 16,
  TF_UINT16 = 17,
  TF_COMPLEX128 = 18,
  TF_HALF = 19,
  TF_RESOURCE = 20,
  TF_VARIANT = 21,
  TF_UINT32 = 22,
  TF_UINT64 = 23,
  TF_FLOAT8_E5M2 = 24,
  TF_FLOAT8_E4M3FN = 25,
  TF_FLOAT8_E4M3FNUZ = 26,
  TF_FLOAT8_E4M3B11FNUZ = 27,
  TF_FLOAT8_E5M2FNUZ = 28,
  TF_INT4 = 29,
  TF_UINT4 = 30,
  TF_INT2 = 31,
  TF_UINT2 = 32,
  TF_FLOAT4_E2M1FN = 33,
} TF_DataType;

typedef void (*TF_TensorDeallocator)(void* data, size_t len, void* arg);

// The output of an operation at an index.
typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

// The input of an operation at an index.
typedef struct TF_Input {
  TF_Operation* oper;
  int index;
} TF_Input;

typedef enum TF_AttrType {
  TF_ATTR_STRING = 0,
  TF_ATTR_INT = 1,
  TF_ATTR_FLOAT = 2,
  TF_ATTR_BOOL = 3,
  TF_ATTR_TYPE = 4,
  TF_ATTR_SHAPE = 5,
  TF_ATTR_TENSOR = 6,
  TF_ATTR_PLACEHOLDER = 7,
  TF_ATTR_FUNC = 8,
} TF_AttrType;

// `total_size` is the bytes of all strings or the sizes of all shapes, and otherwise -1.
typedef struct TF_AttrMetadata {
  unsigned char is_list;
  int64_t list_size;
  TF_AttrType type;
  int64_t total_size;
} TF_AttrMetadata;

// A loop that is being built. Build the condition and the body in their graphs, from their inputs,
// and set `cond_output`, each of `body_outputs` and `name`.
typedef struct TF_WhileParams {
  int ninputs;
  TF_Graph* cond_graph;
  const TF_Output* cond_inputs;
  TF_Output cond_output;
  TF_Graph* body_graph;
  const TF_Output* body_inputs;
  TF_Output* body_outputs;
  const char* name;
} TF_WhileParams;

typedef enum TFE_ContextDevicePlacementPolicy {
  TFE_DEVICE_PLACEMENT_EXPLICIT = 0,
  TFE_DEVICE_PLACEMENT_WARN = 1,
  TFE_DEVICE_PLACEMENT_SILENT = 2,
  TFE_DEVICE_PLACEMENT_SILENT_FOR_INT32 = 3,
} TFE_ContextDevicePlacementPolicy;

typedef void (*TF_LogListener)(const char* message);

// ---
// Statuses.

// The version of TensorFlow whose interface this is.
const char* TF_Version(void);

TF_Status* TF_NewStatus(void);
void TF_DeleteStatus(TF_Status* status);
void TF_SetStatus(TF_Status* status, TF_Code code, const char* message);

// `error_code` is a value of `errno`.
void TF_SetStatusFromIOError(TF_Status* status, int error_code, const char* context);

// Only a status that is not `TF_OK` keeps payloads.
void TF_SetPayload(TF_Status* status, const char* key, const char* value);

void TF_ForEachPayload(const TF_Status* status, TF_PayloadVisitor visitor, void* capture);
TF_Code TF_GetCode(const TF_Status* status);

// It is valid until the status is next set.
const char* TF_Message(const TF_Status* status);

// ---
// Buffers of bytes, which mostly hold protocol buffers.
TF_Buffer* TF_NewBuffer(void);

// Copies the bytes.
TF_Buffer* TF_NewBufferFromString(const void* proto, size_t proto_len);

void TF_DeleteBuffer(TF_Buffer* buffer);
TF_Buffer TF_GetBuffer(const TF_Buffer* buffer);

// ---
// The elements of string tensors. TensorFlow's headers read, write and `free` them inline, so the
// layout is theirs, for 64-bit little-endian machines.

// Makes an empty string of memory that is not initialised.
void TF_StringInit(TF_TString* string);

void TF_StringCopy(TF_TString* string, const void* source, size_t size);

// The bytes are not copied, and must outlive the string.
void TF_StringAssignView(TF_TString* string, const char* source, size_t size);

const char* TF_StringGetDataPointer(const TF_TString* string);
TF_TString_Type TF_StringGetType(const TF_TString* string);
size_t TF_StringGetSize(const TF_TString* string);
size_t TF_StringGetCapacity(const TF_TString* string);
void TF_StringDealloc(TF_TString* string);

// ---
// Tensors. C may write to one at any time, so the engine only ever sees copies.

// The bytes of one element; 0 for strings, resources and variants.
size_t TF_DataTypeSize(TF_DataType dtype);

// Takes over `data`, and calls `deallocator` when it is done with it. Numbers that are not aligned
// to 64 bytes are copied at once. It gives null if `len` is too small for the shape.
TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int num_dims, void* data,
    size_t len, TF_TensorDeallocator deallocator, void* deallocator_arg);

// A tensor of `len` zeroed bytes. It gives null if they are too few for the shape, or too many.
TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int num_dims, size_t len);

// Makes `to` the tensor of an encoded `TensorProto`.
void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status);

// Frees the strings of a tensor that the library has filled, but not those that the caller has.
void TF_DeleteTensor(TF_Tensor* tensor);

// Gives the tensor itself if nothing else has its data, and otherwise null.
TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor);

TF_DataType TF_TensorType(const TF_Tensor* tensor);
int TF_NumDims(const TF_Tensor* tensor);

// It gives -1 if there is no such axis.
int64_t TF_Dim(const TF_Tensor* tensor, int dim_index);

// A shape that the data does not fill is an error where the tensor is used.
void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims);

int64_t TF_TensorElementCount(const TF_Tensor* tensor);
size_t TF_TensorByteSize(const TF_Tensor* tensor);
void* TF_TensorData(const TF_Tensor* tensor);
size_t TF_TensorDefaultAlignment(void);
bool TF_TensorIsAligned(const TF_Tensor* tensor);

// Makes `to` share the data of `from`, which must be just enough for the new type and shape.
void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType dtype, TF_Tensor* to,
    const int64_t* new_dims, int num_new_dims, TF_Status* status);

// ---
// Graphs, and the shapes and values of their tensors.
TF_Graph* TF_NewGraph(void);

// The graph and its operations live on for as long as a session has them.
void TF_DeleteGraph(TF_Graph* graph);

// It gives null if there is none.
TF_Operation* TF_GraphOperationByName(const TF_Graph* graph, const char* oper_name);

// Walks the operations, from a `pos` of 0 until it gives null.
TF_Operation* TF_GraphNextOperation(const TF_Graph* graph, size_t* pos);

// Adds to what is known of a tensor's shape.
void TF_GraphSetTensorShape(const TF_Graph* graph, TF_Output output, const int64_t* dims,
    int num_dims, TF_Status* status);

// It gives -1 if the rank is unknown.
int TF_GraphGetTensorNumDims(const TF_Graph* graph, TF_Output output, TF_Status* status);

// `num_dims` must be the rank. An unknown size is -1.
void TF_GraphGetTensorShape(const TF_Graph* graph, TF_Output output, int64_t* dims, int num_dims,
    TF_Status* status);

// Gives 1 and a new tensor if the value depends on no placeholder and no state, and otherwise 0.
unsigned char TF_TryEvaluateConstant(const TF_Graph* graph, TF_Output output, TF_Tensor** result,
    TF_Status* status);

void TF_GraphToGraphDef(const TF_Graph* graph, TF_Buffer* output_graph_def, TF_Status* status);
void TF_GraphVersions(const TF_Graph* graph, TF_Buffer* output_version_def, TF_Status* status);

// The `OpDef` of an op or function, without documentation or the allowed values of attributes.
void TF_GraphGetOpDef(const TF_Graph* graph, const char* op_name, TF_Buffer* output_op_def,
    TF_Status* status);

// An `OpList` of the ops that a graph can hold. `tenfold ops` lists those that run.
TF_Buffer* TF_GetAllOpList(void);

// Adds the gradient of the sum of all `y` for each `x`, and writes them to `dy`. `dx` is null, or
// has the initial gradient of each `y`. Where no gradient arrives, `oper` is null.
void TF_AddGradients(const TF_Graph* graph, const TF_Output* y, int ny, const TF_Output* x, int nx,
    const TF_Output* dx, TF_Status* status, TF_Output* dy);

// The new nodes are in the scope `prefix`, which must be new. Null stands for `gradients`,
// `gradients_1` and so on.
void TF_AddGradientsWithPrefix(const TF_Graph* graph, const char* prefix, const TF_Output* y,
    int ny, const TF_Output* x, int nx, const TF_Output* dx, TF_Status* status, TF_Output* dy);

// ---
// Building an operation. A wrong argument to a function that has no status is reported by
// `TF_FinishOperation`.

// The description must be given to `TF_FinishOperation`, which deletes it.
TF_OperationDescription* TF_NewOperation(const TF_Graph* graph, const char* op_type,
    const char* oper_name);

TF_OperationDescription* TF_NewOperationLocked(const TF_Graph* graph, const char* op_type,
    const char* oper_name);

// The device is kept in the graph, and everything runs on the CPU.
void TF_SetDevice(TF_OperationDescription* desc, const char* device);

void TF_AddInput(TF_OperationDescription* desc, TF_Output input);
void TF_AddInputList(TF_OperationDescription* desc, const TF_Output* inputs, int num_inputs);
void TF_AddControlInput(TF_OperationDescription* desc, const TF_Operation* input);
void TF_ColocateWith(TF_OperationDescription* desc, const TF_Operation* op);

// Checks the operation's attributes, types and shapes, and adds it to its graph.
TF_Operation* TF_FinishOperation(TF_OperationDescription* desc, TF_Status* status);

TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* desc, TF_Status* status);

// ---
// Setting the attributes of an operation that is being built.
void TF_SetAttrString(TF_OperationDescription* desc, const char* attr_name, const void* value,
    size_t length);
void TF_SetAttrStringList(TF_OperationDescription* desc, const char* attr_name,
    const void* const* values, const size_t* lengths, int num_values);
void TF_SetAttrInt(TF_OperationDescription* desc, const char* attr_name, int64_t value);
void TF_SetAttrIntList(TF_OperationDescription* desc, const char* attr_name, const int64_t* values,
    int num_values);
void TF_SetAttrFloat(TF_OperationDescription* desc, const char* attr_name, float value);
void TF_SetAttrFloatList(TF_OperationDescription* desc, const char* attr_name, const float* values,
    int num_values);
void TF_SetAttrBool(TF_OperationDescription* desc, const char* attr_name, unsigned char value);
void TF_SetAttrBoolList(TF_OperationDescription* desc, const char* attr_name,
    const unsigned char* values, int num_values);
void TF_SetAttrType(TF_OperationDescription* desc, const char* attr_name, TF_DataType value);
void TF_SetAttrTypeList(TF_OperationDescription* desc, const char* attr_name,
    const TF_DataType* values, int num_values);

// Makes the attribute a parameter of a function. Such a function can be written, but not run.
void TF_SetAttrPlaceholder(TF_OperationDescription* desc, const char* attr_name,
    const char* placeholder);

void TF_SetAttrFuncName(TF_OperationDescription* desc, const char* attr_name, const void* value,
    size_t length);

// An unknown size or rank is -1.
void TF_SetAttrShape(TF_OperationDescription* desc, const char* attr_name, const int64_t* dims,
    int num_dims);

void TF_SetAttrShapeList(TF_OperationDescription* desc, const char* attr_name,
    const int64_t* const* dims, const int* num_dims, int num_shapes);
void TF_SetAttrTensorShapeProto(TF_OperationDescription* desc, const char* attr_name,
    const void* proto, size_t proto_len, TF_Status* status);
void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* desc, const char* attr_name,
    const void* const* protos, const size_t* proto_lens, int num_shapes, TF_Status* status);

// Copies the tensor.
void TF_SetAttrTensor(TF_OperationDescription* desc, const char* attr_name, const TF_Tensor* value,
    TF_Status* status);

void TF_SetAttrTensorList(TF_OperationDescription* desc, const char* attr_name,
    TF_Tensor* const* values, int num_values, TF_Status* status);
void TF_SetAttrValueProto(TF_OperationDescription* desc, const char* attr_name, const void* proto,
    size_t proto_len, TF_Status* status);

// ---
// What an operation is, and how it is connected. A function with no status gives null or zero for a
// wrong argument.
const char* TF_OperationName(const TF_Operation* oper);
const char* TF_OperationOpType(const TF_Operation* oper);
const char* TF_OperationDevice(const TF_Operation* oper);
int TF_OperationNumOutputs(const TF_Operation* oper);

// A reference to a variable has the number of its type, plus 100.
TF_DataType TF_OperationOutputType(TF_Output oper_out);

int TF_OperationOutputListLength(const TF_Operation* oper, const char* arg_name, TF_Status* status);
int TF_OperationNumInputs(const TF_Operation* oper);
TF_DataType TF_OperationInputType(TF_Input oper_in);
int TF_OperationInputListLength(const TF_Operation* oper, const char* arg_name, TF_Status* status);
TF_Output TF_OperationInput(TF_Input oper_in);
void TF_OperationAllInputs(const TF_Operation* oper, TF_Output* inputs, int max_inputs);
int TF_OperationOutputNumConsumers(TF_Output oper_out);

// It gives how many there are, which may be more than it has written.
int TF_OperationOutputConsumers(TF_Output oper_out, TF_Input* consumers, int max_consumers);

int TF_OperationNumControlInputs(const TF_Operation* oper);

// It gives how many there are, which may be more than it has written.
int TF_OperationGetControlInputs(const TF_Operation* oper, TF_Operation** control_inputs,
    int max_control_inputs);

int TF_OperationNumControlOutputs(const TF_Operation* oper);

// It gives how many there are, which may be more than it has written.
int TF_OperationGetControlOutputs(const TF_Operation* oper, TF_Operation** control_outputs,
    int max_control_outputs);

void TF_OperationToNodeDef(const TF_Operation* oper, TF_Buffer* output_node_def, TF_Status* status);

// ---
// Reading the attributes of an operation.
TF_AttrMetadata TF_OperationGetAttrMetadata(const TF_Operation* oper, const char* attr_name,
    TF_Status* status);

// No zero is written after the bytes.
void TF_OperationGetAttrString(const TF_Operation* oper, const char* attr_name, void* value,
    size_t max_length, TF_Status* status);

// The bytes go into `storage`, and `values` point into that.
void TF_OperationGetAttrStringList(const TF_Operation* oper, const char* attr_name, void** values,
    size_t* lengths, int max_values, void* storage, size_t storage_size, TF_Status* status);

void TF_OperationGetAttrInt(const TF_Operation* oper, const char* attr_name, int64_t* value,
    TF_Status* status);
void TF_OperationGetAttrIntList(const TF_Operation* oper, const char* attr_name, int64_t* values,
    int max_values, TF_Status* status);
void TF_OperationGetAttrFloat(const TF_Operation* oper, const char* attr_name, float* value,
    TF_Status* status);
void TF_OperationGetAttrFloatList(const TF_Operation* oper, const char* attr_name, float* values,
    int max_values, TF_Status* status);
void TF_OperationGetAttrBool(const TF_Operation* oper, const char* attr_name, unsigned char* value,
    TF_Status* status);
void TF_OperationGetAttrBoolList(const TF_Operation* oper, const char* attr_name,
    unsigned char* values, int max_values, TF_Status* status);
void TF_OperationGetAttrType(const TF_Operation* oper, const char* attr_name, TF_DataType* value,
    TF_Status* status);
void TF_OperationGetAttrTypeList(const TF_Operation* oper, const char* attr_name,
    TF_DataType* values, int max_values, TF_Status* status);
void TF_OperationGetAttrShape(const TF_Operation* oper, const char* attr_name, int64_t* value,
    int num_dims, TF_Status* status);

// The sizes go into `storage`, and `dims` point into that.
void TF_OperationGetAttrShapeList(const TF_Operation* oper, const char* attr_name, int64_t** dims,
    int* num_dims, int num_shapes, int64_t* storage, int storage_size, TF_Status* status);

void TF_OperationGetAttrTensorShapeProto(const TF_Operation* oper, const char* attr_name,
    TF_Buffer* value, TF_Status* status);

// The caller deletes the buffers.
void TF_OperationGetAttrTensorShapeProtoList(const TF_Operation* oper, const char* attr_name,
    TF_Buffer** values, int max_values, TF_Status* status);

// The caller deletes the tensor.
void TF_OperationGetAttrTensor(const TF_Operation* oper, const char* attr_name, TF_Tensor** value,
    TF_Status* status);

// The caller deletes the tensors.
void TF_OperationGetAttrTensorList(const TF_Operation* oper, const char* attr_name,
    TF_Tensor** values, int max_values, TF_Status* status);

void TF_OperationGetAttrValueProto(const TF_Operation* oper, const char* attr_name,
    TF_Buffer* output_attr_value, TF_Status* status);
int TF_OperationGetNumAttrs(const TF_Operation* oper);

// The attributes are sorted by name. It gives -1 if there is none at `index`.
int TF_OperationGetAttrNameLength(const TF_Operation* oper, int index);

// No zero is written after the name.
void TF_OperationGetAttrName(const TF_Operation* oper, int index, char* output, TF_Status* status);

// ---
// Importing a GraphDef. A wrong option is reported by the import.
TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* opts);
void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* opts, const char* prefix);
void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* opts, const char* device);

// Whether a node whose name is taken gets another. Otherwise that is an error.
void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* opts,
    unsigned char uniquify_names);

void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* opts,
    unsigned char uniquify_prefix);

// The imported nodes take `dst`, which is in the graph, in place of their own tensor.
void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* opts, const char* src_name,
    int src_index, TF_Output dst);

void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* opts,
    const char* src_name, TF_Operation* dst);

// All imported nodes wait for `oper`.
void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* opts,
    TF_Operation* oper);

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* opts, const char* oper_name,
    int index);
int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* opts);
void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* opts,
    const char* oper_name);
int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* opts);

// Adds all of the GraphDef, or nothing.
void TF_GraphImportGraphDef(const TF_Graph* graph, const TF_Buffer* graph_def,
    const TF_ImportGraphDefOptions* options, TF_Status* status);

void TF_GraphImportGraphDefWithReturnOutputs(const TF_Graph* graph, const TF_Buffer* graph_def,
    const TF_ImportGraphDefOptions* options, TF_Output* return_outputs, int num_return_outputs,
    TF_Status* status);
TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(const TF_Graph* graph,
    const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options, TF_Status* status);

// The array belongs to `results`.
void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* num_outputs,
    TF_Output** outputs);

// The array belongs to `results`.
void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* num_opers,
    TF_Operation*** opers);

// The mapped inputs that the GraphDef does not have. The arrays belong to `results`.
void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results,
    int* num_missing, const char*** src_names, int** src_indexes);

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results);

// ---
// Functions. Once a graph has one, its name can be used as an op's.

// Makes a function of `opers`, or if `num_opers` is -1, of all operations but those of the inputs.
// `output_names` and `description` may be null.
TF_Function* TF_GraphToFunction(const TF_Graph* fn_body, const char* fn_name,
    unsigned char append_hash_to_fn_name, int num_opers, const TF_Operation* const* opers,
    int ninputs, const TF_Output* inputs, int noutputs, const TF_Output* outputs,
    const char* const* output_names, const TF_FunctionOptions* opts, const char* description,
    TF_Status* status);

// The control outputs run on each call, although no output needs them.
TF_Function* TF_GraphToFunctionWithControlOutputs(const TF_Graph* fn_body, const char* fn_name,
    unsigned char append_hash_to_fn_name, int num_opers, const TF_Operation* const* opers,
    int ninputs, const TF_Output* inputs, int noutputs, const TF_Output* outputs,
    const char* const* output_names, int ncontrol_outputs,
    const TF_Operation* const* control_outputs, const char* const* control_output_names,
    const TF_FunctionOptions* opts, const char* description, TF_Status* status);

TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t proto_len, TF_Status* status);
void TF_FunctionToFunctionDef(const TF_Function* func, TF_Buffer* output_func_def,
    TF_Status* status);
const char* TF_FunctionName(const TF_Function* func);
void TF_FunctionSetAttrValueProto(TF_Function* func, const char* attr_name, const void* proto,
    size_t proto_len, TF_Status* status);
void TF_FunctionGetAttrValueProto(const TF_Function* func, const char* attr_name,
    TF_Buffer* output_attr_value, TF_Status* status);
void TF_DeleteFunction(TF_Function* func);

// `grad` may be null. It is kept in the graph, but `TF_AddGradients` cannot use it.
void TF_GraphCopyFunction(const TF_Graph* graph, const TF_Function* func, const TF_Function* grad,
    TF_Status* status);

int TF_GraphNumFunctions(const TF_Graph* graph);

// It gives how many it has written. The caller deletes them.
int TF_GraphGetFunctions(const TF_Graph* graph, TF_Function** funcs, int max_func,
    TF_Status* status);

// ---
// While loops.

// Starts a loop whose variables first have the values `inputs`. If it succeeds, the result must be
// given to `TF_FinishWhile` or `TF_AbortWhile`.
TF_WhileParams TF_NewWhile(const TF_Graph* graph, const TF_Output* inputs, int ninputs,
    TF_Status* status);

// Adds the loop as one `While` operation, writes the last values of its variables to `outputs`, and
// frees what `params` holds, even if it fails.
void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs);

void TF_AbortWhile(const TF_WhileParams* params);

// ---
// Sessions. Any number of threads may run one at once, and its graph may grow meanwhile.
TF_SessionOptions* TF_NewSessionOptions(void);

// Only the empty target, which is this process, is supported.
void TF_SetTarget(TF_SessionOptions* options, const char* target);

// Of the `ConfigProto`, `intra_op_parallelism_threads` and `operation_timeout_in_ms` have an effect.
void TF_SetConfig(TF_SessionOptions* options, const void* proto, size_t proto_len,
    TF_Status* status);

void TF_DeleteSessionOptions(TF_SessionOptions* options);
TF_Session* TF_NewSession(const TF_Graph* graph, const TF_SessionOptions* opts, TF_Status* status);

// Imports the graph that has just these tags into `graph`, and gives a session with its variables
// and tables. `run_options` and `meta_graph_def` may be null.
TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* session_options,
    const TF_Buffer* run_options, const char* export_dir, const char* const* tags, int tags_len,
    const TF_Graph* graph, TF_Buffer* meta_graph_def, TF_Status* status);

// Computes `outputs` from `inputs`, and runs `target_opers`. The caller deletes the new tensors in
// `output_values`, which are null if it fails. Of `run_options`, which may be null, `timeout_in_ms`
// has an effect. `run_metadata` stays empty.
void TF_SessionRun(const TF_Session* session, const TF_Buffer* run_options,
    const TF_Output* inputs, TF_Tensor* const* input_values, int ninputs, const TF_Output* outputs,
    TF_Tensor** output_values, int noutputs, const TF_Operation* const* target_opers, int ntargets,
    TF_Buffer* run_metadata, TF_Status* status);

// A session always sees all of its graph, so this has nothing to do.
void TF_ExtendSession(const TF_Session* session, TF_Status* status);

void TF_CloseSession(const TF_Session* session, TF_Status* status);
void TF_DeleteSession(TF_Session* session, TF_Status* status);
TF_DeviceList* TF_SessionListDevices(const TF_Session* session, TF_Status* status);
void TF_DeleteDeviceList(TF_DeviceList* list);
int TF_DeviceListCount(const TF_DeviceList* list);
const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status);
const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status);
int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status);

// It tells one run of the program from another.
uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status);

// ---
// What is left out. Each function exists so that bindings link. It sets `TF_UNIMPLEMENTED` if it has
// a status, and gives null or zero.

// Left out: eager execution is not supported; build a graph.
TFE_ContextOptions* TFE_NewContextOptions(void);
void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* proto, size_t proto_len,
    TF_Status* status);
void TFE_ContextOptionsSetAsync(TFE_ContextOptions* options, unsigned char enable);
void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions* options,
    TFE_ContextDevicePlacementPolicy policy);
void TFE_DeleteContextOptions(TFE_ContextOptions* options);
TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status);
void TFE_DeleteContext(TFE_Context* context);
TF_DeviceList* TFE_ContextListDevices(TFE_Context* context, TF_Status* status);
void TFE_ContextClearCaches(TFE_Context* context);
void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context* context,
    TFE_ContextDevicePlacementPolicy policy);
TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(TFE_Context* context);
void TFE_ContextSetServerDef(TFE_Context* context, int keep_alive_secs, const void* proto,
    size_t proto_len, TF_Status* status);
void TFE_ContextAddFunctionDef(TFE_Context* context, const void* proto, size_t proto_len,
    TF_Status* status);
void TFE_ContextAddFunction(TFE_Context* context, TF_Function* function, TF_Status* status);
void TFE_ContextRemoveFunction(TFE_Context* context, const char* name, TF_Status* status);
unsigned char TFE_ContextHasFunction(TFE_Context* context, const char* name);
void TFE_ContextEnableRunMetadata(TFE_Context* context);
void TFE_ContextDisableRunMetadata(TFE_Context* context);
void TFE_ContextExportRunMetadata(TFE_Context* context, TF_Buffer* buffer, TF_Status* status);
void TFE_ContextStartStep(TFE_Context* context);
void TFE_ContextEndStep(TFE_Context* context);
TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status);
void TFE_DeleteTensorHandle(TFE_TensorHandle* handle);
TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle);
int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status);
int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status);
int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int dim_index, TF_Status* status);
const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status);
const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle, TF_Status* status);
TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle, TF_Status* status);
TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status);
TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle, TFE_Context* context,
    const char* device, TF_Status* status);
TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle* handle, TF_Status* status);
void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo* info);
int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo* info);
int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo* info, int dim_index);
TFE_Op* TFE_NewOp(TFE_Context* context, const char* name, TF_Status* status);
void TFE_DeleteOp(TFE_Op* op);
const char* TFE_OpGetName(const TFE_Op* op, TF_Status* status);
TFE_Context* TFE_OpGetContext(const TFE_Op* op, TF_Status* status);
void TFE_OpSetDevice(TFE_Op* op, const char* device, TF_Status* status);
const char* TFE_OpGetDevice(const TFE_Op* op, TF_Status* status);
void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status);
void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int num_inputs, TF_Status* status);
int TFE_OpGetFlatInputCount(const TFE_Op* op, TF_Status* status);
TFE_TensorHandle* TFE_OpGetFlatInput(const TFE_Op* op, int index, TF_Status* status);
TF_AttrType TFE_OpGetAttrType(TFE_Op* op, const char* attr_name, unsigned char* is_list,
    TF_Status* status);
TF_AttrType TFE_OpNameGetAttrType(TFE_Context* context, const char* name, const char* attr_name,
    unsigned char* is_list, TF_Status* status);
void TFE_OpSetAttrString(TFE_Op* op, const char* attr_name, const void* value, size_t length);
void TFE_OpSetAttrInt(TFE_Op* op, const char* attr_name, int64_t value);
void TFE_OpSetAttrFloat(TFE_Op* op, const char* attr_name, float value);
void TFE_OpSetAttrBool(TFE_Op* op, const char* attr_name, unsigned char value);
void TFE_OpSetAttrType(TFE_Op* op, const char* attr_name, TF_DataType value);
void TFE_OpSetAttrShape(TFE_Op* op, const char* attr_name, const int64_t* dims, int num_dims,
    TF_Status* status);
void TFE_OpSetAttrFunction(TFE_Op* op, const char* attr_name, const TFE_Op* value);
void TFE_OpSetAttrFunctionName(TFE_Op* op, const char* attr_name, const char* value, size_t length);
void TFE_OpSetAttrTensor(TFE_Op* op, const char* attr_name, TF_Tensor* value, TF_Status* status);
void TFE_OpSetAttrStringList(TFE_Op* op, const char* attr_name, const void* const* values,
    const size_t* lengths, int count);
void TFE_OpSetAttrIntList(TFE_Op* op, const char* attr_name, const int64_t* values, int count);
void TFE_OpSetAttrFloatList(TFE_Op* op, const char* attr_name, const float* values, int count);
void TFE_OpSetAttrBoolList(TFE_Op* op, const char* attr_name, const unsigned char* values,
    int count);
void TFE_OpSetAttrTypeList(TFE_Op* op, const char* attr_name, const TF_DataType* values, int count);
void TFE_OpSetAttrShapeList(TFE_Op* op, const char* attr_name, const int64_t** dims,
    const int* num_dims, int count, TF_Status* status);
void TFE_OpSetAttrFunctionList(TFE_Op* op, const char* attr_name, const TFE_Op** values, int count);
int TFE_OpGetInputLength(TFE_Op* op, const char* name, TF_Status* status);
int TFE_OpGetOutputLength(TFE_Op* op, const char* name, TF_Status* status);
void TFE_Execute(TFE_Op* op, TFE_TensorHandle** results, int* num_results, TF_Status* status);

// Left out: partial runs are not supported; use TF_SessionRun.
void TF_SessionPRunSetup(TF_Session* session, const TF_Output* inputs, int ninputs,
    const TF_Output* outputs, int noutputs, const TF_Operation* const* target_opers, int ntargets,
    const char** handle, TF_Status* status);
void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* inputs,
    TF_Tensor* const* input_values, int ninputs, const TF_Output* outputs,
    TF_Tensor** output_values, int noutputs, const TF_Operation* const* target_opers, int ntargets,
    TF_Status* status);
void TF_DeletePRunHandle(const char* handle);

// Left out: deprecated sessions are not supported; use TF_NewSession.
TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options, TF_Status* status);
void TF_CloseDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
void TF_DeleteDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* session, TF_Status* status);
void TF_Reset(const TF_SessionOptions* options, const char** containers, int count,
    TF_Status* status);
void TF_ExtendGraph(TF_DeprecatedSession* session, const void* proto, size_t proto_len,
    TF_Status* status);
void TF_Run(TF_DeprecatedSession* session, const TF_Buffer* run_options, const char** input_names,
    TF_Tensor** inputs, int ninputs, const char** output_names, TF_Tensor** outputs, int noutputs,
    const char** targets, int ntargets, TF_Buffer* run_metadata, TF_Status* status);
void TF_PRunSetup(TF_DeprecatedSession* session, const char** input_names, int ninputs,
    const char** output_names, int noutputs, const char** targets, int ntargets,
    const char** handle, TF_Status* status);
void TF_PRun(TF_DeprecatedSession* session, const char* handle, const char** input_names,
    TF_Tensor** inputs, int ninputs, const char** output_names, TF_Tensor** outputs, int noutputs,
    const char** targets, int ntargets, TF_Status* status);

// Left out: TensorFlow's plug-ins cannot be loaded; the ops of TensorFlow Text are built in.
TF_Library* TF_LoadLibrary(const char* path, TF_Status* status);
TF_Buffer TF_GetOpList(TF_Library* library);
void TF_DeleteLibraryHandle(TF_Library* library);
TF_Library* TF_LoadPluggableDeviceLibrary(const char* path, TF_Status* status);
void TF_DeletePluggableDeviceLibraryHandle(TF_Library* library);
void TF_RegisterFilesystemPlugin(const char* path, TF_Status* status);

// Left out: TensorFlow's kernels and documentation are not there to list; see `tenfold ops`.
TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer* op_list, TF_Status* status);
void TF_DeleteApiDefMap(TF_ApiDefMap* map);
void TF_ApiDefMapPut(TF_ApiDefMap* map, const char* text, size_t text_len, TF_Status* status);
TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap* map, const char* name, size_t name_len, TF_Status* status);
TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status);
TF_Buffer* TF_GetRegisteredKernelsForOp(const char* name, TF_Status* status);

// Left out: it takes a C++ object; use TF_GraphImportGraphDefWithResults.
TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResultsNoSerialization(TF_Graph* graph,
    const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options, TF_Status* status);

// Left out: distributed execution is not supported.
TF_Server* TF_NewServer(const void* proto, size_t proto_len, TF_Status* status);
void TF_ServerStart(TF_Server* server, TF_Status* status);
void TF_ServerStop(TF_Server* server, TF_Status* status);
void TF_ServerJoin(TF_Server* server, TF_Status* status);
const char* TF_ServerTarget(TF_Server* server);
void TF_DeleteServer(TF_Server* server);

// Left out: a finished operation cannot be changed.
void TF_UpdateEdge(TF_Graph* graph, TF_Output new_src, TF_Input dst, TF_Status* status);
void TF_AddWhileInputHack(TF_Graph* graph, TF_Output new_src, TF_Operation* dst, TF_Status* status);
void TF_SetAttr(TF_Graph* graph, TF_Operation* op, const char* attr_name, TF_Buffer* proto,
    TF_Status* status);
void TF_ClearAttr(TF_Graph* graph, TF_Operation* op, const char* attr_name, TF_Status* status);
void TF_SetHandleShapeAndType(TF_Graph* graph, TF_Output output, const void* proto,
    size_t proto_len, TF_Status* status);
TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* graph, TF_Output output);

// Left out: it has no effect on what a graph computes.
void TF_SetFullType(TF_Graph* graph, TF_Operation* op, const TF_Buffer* proto);
void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* op, const char* device);
void TF_SetRequireShapeInferenceFns(TF_Graph* graph, bool require);
void TF_RegisterLogListener(TF_LogListener listener);

// Sessions of the graph then fail with `TF_UNIMPLEMENTED`.
void TF_AddOperationControlInput(const TF_Graph* graph, const TF_Operation* op,
    const TF_Operation* input);

// Sessions of the graph then fail with `TF_UNIMPLEMENTED`.
void TF_RemoveAllControlInputs(const TF_Graph* graph, const TF_Operation* op);

// The names of TensorFlow's inline functions on strings.
#define TF_TString_Init TF_StringInit
#define TF_TString_Copy TF_StringCopy
#define TF_TString_AssignView TF_StringAssignView
#define TF_TString_GetDataPointer TF_StringGetDataPointer
#define TF_TString_GetType TF_StringGetType
#define TF_TString_GetSize TF_StringGetSize
#define TF_TString_GetCapacity TF_StringGetCapacity
#define TF_TString_Dealloc TF_StringDealloc

#ifdef __cplusplus
}
#endif

#endif

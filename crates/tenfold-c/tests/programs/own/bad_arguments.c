// A wrong argument sets a status that names it, and never crashes.
#include "expect.h"

static void building(void) {
  TF_Output x = number(1), null = {NULL, 0}, found;
  INVALID("'desc'", TF_FinishOperation(TF_NewOperation(NULL, "NoOp", "a"), status));
  INVALID("'op_type'", TF_FinishOperation(TF_NewOperation(graph, NULL, "a"), status));
  INVALID("'oper_name'", TF_FinishOperation(TF_NewOperation(graph, "NoOp", "\xff"), status));
  INVALID("a name must not", TF_FinishOperation(TF_NewOperation(graph, "NoOp", "a:1"), status));
  INVALID("did you mean 'MatMul'", TF_FinishOperation(with_inputs("Matmul", NONE), status));
  INVALID("'input'", TF_FinishOperation(START("Neg", null), status));
  INVALID("must be float32, but is int32", TF_FinishOperation(START("Add", x, integer(1)), status));
  TF_OperationDescription* desc = with_inputs("AddN", NONE);
  TF_AddInputList(desc, &x, -1);
  INVALID("'inputs'", TF_FinishOperation(desc, status));
  desc = with_inputs("Placeholder", NONE);
  TF_SetAttrType(desc, "dtype", (TF_DataType)77);
  INVALID("77", TF_FinishOperation(desc, status));
  desc = with_inputs("Placeholder", NONE);
  TF_SetAttrShape(desc, "shape", NULL, 2);
  INVALID("'value'", TF_SetAttrTensor(desc, "value", NULL, status));
  INVALID("'proto'", TF_SetAttrValueProto(desc, "dtype", "\xff", 1, status));
  INVALID("'dims'", TF_FinishOperation(desc, status));
  desc = START("Split", integer(0), x);
  TF_SetAttrInt(desc, "num_split", INT64_MAX);
  INVALID("'num_split'", TF_FinishOperation(desc, status));

  TF_Graph* other = TF_NewGraph();
  INVALID("another graph", TF_GraphGetTensorNumDims(other, x, status));
  INVALID("'y'", TF_AddGradients(other, &x, 1, &x, 1, NULL, status, &found));
  TF_DeleteGraph(other);
  INVALID("'dy'", TF_AddGradients(graph, &x, 1, &x, 1, NULL, status, NULL));
  INVALID("'dx'", TF_AddGradients(graph, &x, 1, &x, 1, (TF_Output[]){integer(1)}, status, &found));
  INVALID("'fn_name'",
          TF_GraphToFunction(graph, NULL, 0, -1, NULL, 0, NULL, 1, &x, NULL, NULL, NULL, status));
  INVALID("'value'", TF_OperationGetAttrType(x.oper, "dtype", NULL, status));
  INVALID("'output_graph_def'", TF_GraphToGraphDef(graph, NULL, status));
  TF_WhileParams failed = TF_NewWhile(graph, &null, 1, status);
  INVALID("'params'", TF_FinishWhile(&failed, status, &found));

  REQUIRE(!TF_OperationName(NULL) && !TF_OperationNumInputs(NULL) && !TF_OperationOutputType(null));
  REQUIRE(!TF_OperationInput((TF_Input){x.oper, 5}).oper && !TF_GraphOperationByName(graph, NULL));
  REQUIRE(!TF_GraphNextOperation(graph, NULL) && !TF_FinishOperation(NULL, NULL));
}

static void run_with(TF_Output* input, TF_Tensor* value, TF_Output* output) {
  TF_Tensor* result = (TF_Tensor*)1;
  TF_SessionRun(session, NULL, input, &value, 1, output, &result, 1, NULL, 0, NULL, status);
  REQUIRE(result == NULL);
}

static void running(void) {
  REQUIRE(!TF_AllocateTensor(TF_FLOAT, SHAPE(-1), 4) && !TF_AllocateTensor(TF_FLOAT, NULL, 1, 4));
  REQUIRE(!TF_AllocateTensor(TF_FLOAT, SHAPE(INT64_MAX, INT64_MAX), 4));
  REQUIRE(!TF_AllocateTensor(TF_FLOAT, SCALAR, SIZE_MAX) &&
          !TF_AllocateTensor((TF_DataType)0, SCALAR, 4));
  REQUIRE(!TF_NewTensor(TF_FLOAT, SCALAR, NULL, 4, NULL, NULL) && !TF_TensorData(NULL));
  TF_Output x = source("Placeholder", "x", TF_FLOAT, NULL, -1), y = OP("Neg", x);
  TF_Tensor* value = tensor(TF_FLOAT, SHAPE(2), FLOATS(1, 2));
  REQUIRE(TF_Dim(value, 1) == -1 && TF_Dim(value, -1) == -1);
  INVALID("'input_values'", run_with(&x, NULL, &y));
  INVALID("'inputs'", run_with(NULL, value, &y));
  INVALID("'outputs'", run_with(&x, value, NULL));
  FAILS(TF_OUT_OF_RANGE, "'outputs'", run_with(&x, value, &(TF_Output){y.oper, -1}));
  INVALID("node x", run_with(&y, value, &x));
  INVALID("'output_values'",
          TF_SessionRun(session, NULL, &x, &value, 1, &y, NULL, 1, NULL, 0, NULL, status));
  INVALID("'session'",
          TF_SessionRun(NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL, status));
  INVALID("'target_opers'", run_for_effect((TF_Output){NULL, 0}));
  TF_SetShape(value, SHAPE(1000));
  INVALID("'input_values': its shape needs 4000 bytes", run_with(&x, value, &y));
  TF_DeleteTensor(value);
  value = TF_AllocateTensor(TF_STRING, SHAPE(2), sizeof(TF_TString));
  INVALID("'input_values'", run_with(&x, value, &y));
  TF_DeleteTensor(value);

  TF_SessionOptions* options = TF_NewSessionOptions();
  INVALID("'proto'", TF_SetConfig(options, "\xff", 1, status));
  INVALID("'graph'", TF_NewSession(NULL, options, status));
  INVALID("'export_dir'",
          TF_LoadSessionFromSavedModel(options, NULL, NULL, NONE, graph, NULL, status));
  INVALID("'tags'", TF_LoadSessionFromSavedModel(options, NULL, ".", NULL, 1, graph, NULL, status));
  TF_DeleteSessionOptions(options);

  TF_DeleteGraph(NULL), TF_DeleteTensor(NULL), TF_DeleteBuffer(NULL), TF_DeleteStatus(NULL);
  TF_DeleteFunction(NULL), TF_DeleteSession(NULL, NULL), TF_AbortWhile(NULL),
      TF_StringDealloc(NULL);
}

// Each byte of a GraphDef is changed in turn. Whatever still imports is also asked for and run.
static void damaged_graphs(void) {
  TF_Output x = floats(SHAPE(2, 1), FLOATS(1, 2));
  OP("Sum", OP("Add", x, x), integer(1));
  TF_Buffer* whole = TF_NewBuffer();
  TF_GraphToGraphDef(graph, whole, status);
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  int refusals = 0;
  for (size_t at = 0; at < 2 * whole->length; at++) {
    close_all();
    graph = TF_NewGraph();
    TF_Buffer* damaged = TF_NewBufferFromString(whole->data, whole->length);
    ((unsigned char*)damaged->data)[at / 2] ^= at % 2 ? 0x01 : 0x44;
    TF_GraphImportGraphDef(graph, damaged, options, status);
    TF_DeleteBuffer(damaged);
    size_t position = 0;
    if (TF_GetCode(status) != TF_OK) {
      REQUIRE(strstr(TF_Message(status), "'graph_def'") &&
              !TF_GraphNextOperation(graph, &position));
      refusals++;
      continue;
    }
    open_session();
    for (TF_Operation* oper; (oper = TF_GraphNextOperation(graph, &position));) {
      TF_GraphGetTensorNumDims(graph, (TF_Output){oper, 0}, status);
      REQUIRE(TF_GetCode(status) != TF_INTERNAL);
      run_for_effect((TF_Output){oper, 0});
      REQUIRE(TF_GetCode(status) != TF_INTERNAL);
    }
  }
  REQUIRE(refusals > 100);
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(whole);
}

int main(void) {
  section("building", building);
  section("running", running);
  section("damaged graphs", damaged_graphs);
  return 0;
}

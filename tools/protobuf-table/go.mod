module windlass/tools/protobuf-table

go 1.24

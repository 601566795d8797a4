define void @grid(ptr %p) !dbg !3 {
entry:
  %slot = alloca i64
  store i64 0, ptr %slot
  br label %rows

rows:
  %i = load i64, ptr %slot
  %more.rows = icmp slt i64 %i, 8
  br i1 %more.rows, label %row, label %done, !dbg !5

row:
  br label %cells, !dbg !6

cells:
  %j = phi i64 [ 0, %row ], [ %next.j, %cell ]
  %more.cells = icmp slt i64 %j, 4
  br i1 %more.cells, label %cell, label %row.end, !dbg !6

cell:
  %at = getelementptr inbounds i8, ptr %p, i64 %j
  store i8 1, ptr %at
  %next.j = add nsw i64 %j, 1
  br label %cells, !dbg !6

row.end:
  %next.i = add nsw i64 %i, 1
  store i64 %next.i, ptr %slot
  br label %rows, !dbg !5

done:
  ret void
}

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}

!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "grid.c", directory: "src")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "grid", file: !1, line: 1, type: !4, spFlags: DISPFlagDefinition, unit: !0)
!4 = !DISubroutineType(types: !{})
!5 = !DILocation(line: 2, column: 2, scope: !3)
!6 = !DILocation(line: 3, column: 5, scope: !3)

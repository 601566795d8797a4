target datalayout = "e-m:e-i64:64-i128:128-f80:128-n8:16:32:64-S128"

%struct.point = type { i8, i64, [4 x i32] }

@origin = internal constant %struct.point { i8 1, i64 -2, [4 x i32] zeroinitializer }, align 8
@links = global { ptr, [2 x i8] } { ptr getelementptr (%struct.point, ptr @origin, i64 0, i32 1), [2 x i8] c"a\0A" }
@labels = global ptr blockaddress(@computed, %2)
@kind = external constant ptr

define i32 @sum(ptr noalias noundef dereferenceable(32) %p, i32 %n) #0 !dbg !4 {
entry:
  br label %head

head:
  %i = phi i32 [ 0, %entry ], [ %next, %head ]
  %total = phi i32 [ 0, %entry ], [ %more, %head ]
    #dbg_value(i32 %total, !7, !DIExpression(), !6)
  %at = getelementptr inbounds %struct.point, ptr %p, i64 0, i32 2, i32 %i
  %x = load i32, ptr %at, align 4, !dbg !6, !tbaa !10, !range !13
  %more = call i32 @llvm.smax.i32(i32 %total, i32 %x)
  %next = add nuw nsw i32 %i, 1
  %again = icmp slt i32 %next, %n
  br i1 %again, label %head, label %"the end", !prof !14, !llvm.loop !15

"the end":
  ret i32 %more
}

define internal { i64, i1 } @checked(i64 %a, i64 %b) {
  %pair = call { i64, i1 } @llvm.umul.with.overflow.i64(i64 %a, i64 %b)
  ret { i64, i1 } %pair
}

define i64 @catching(i64 %a) personality ptr @personality {
entry:
  %first = invoke i64 @risky(i64 %a)
          to label %second unwind label %pad

second:
  %pair = invoke { i64, i1 } @checked(i64 %first, i64 3)
          to label %done unwind label %pad

done:
  %product = extractvalue { i64, i1 } %pair, 0
  ret i64 %product

pad:
  %stage = phi i64 [ 1, %entry ], [ 2, %second ]
  %exception = landingpad { ptr, i32 }
          cleanup
          catch ptr @kind
  store volatile i64 %stage, ptr @links, align 8
  resume { ptr, i32 } %exception
}

define void @computed(ptr %0) {
  indirectbr ptr %0, [label %2]

2:
  ret void
}

define <2 x float> @unmodelled(<2 x float> %v, ptr %p, i256 %wide) {
entry:
  %a = fadd fast <2 x float> %v, <float 1.000000e+00, float 0x7FF8000020000000>
  %b = fadd fast <2 x float> %a, %v
  %old = atomicrmw add ptr %p, i32 1 seq_cst, align 4
  %both = cmpxchg weak ptr %p, i32 %old, i32 0 acq_rel monotonic, align 4
  fence syncscope("singlethread") release
  call void asm sideeffect "nop", "~{memory}"()
  switch i256 %wide, label %out [
    i256 -1, label %out
  ]

out:
  %c = shufflevector <2 x float> %b, <2 x float> poison, <2 x i32> <i32 1, i32 0>
  ret <2 x float> %c
}

declare i64 @risky(i64) #1
declare i32 @personality(...)
declare i32 @llvm.smax.i32(i32, i32)

attributes #0 = { mustprogress nounwind "target-cpu"="x86-64" }
attributes #1 = { willreturn memory(argmem: read) }

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "sum.c", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !DISubroutineType(types: !{})
!4 = distinct !DISubprogram(name: "sum", file: !1, line: 1, type: !3, spFlags: DISPFlagDefinition, unit: !0)
!5 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!6 = !DILocation(line: 3, column: 9, scope: !4)
!7 = !DILocalVariable(name: "total", scope: !4, file: !1, line: 2, type: !5)
!10 = !{!11, !11, i64 0}
!11 = !{!"int", !12, i64 0}
!12 = !{!"root"}
!13 = !{i32 0, i32 100}
!14 = !{!"branch_weights", i32 30, i32 1}
!15 = distinct !{!15, !6, !16, !17}
!16 = !{!"llvm.loop.unroll.count", i32 4}
!17 = !{!"llvm.loop.vectorize.width", i32 8}

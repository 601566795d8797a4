; A sum over a slice with a bounds check on each element, as a safe language's front end emits it.

declare void @out_of_bounds(i64, i64) cold noreturn

define i64 @sum(ptr noundef %data, i64 noundef %len, i64 noundef %count) {
entry:
  br label %head

head:
  %i = phi i64 [ 0, %entry ], [ %next, %inside ]
  %total = phi i64 [ 0, %entry ], [ %added, %inside ]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %check, label %done

check:
  %fits = icmp ult i64 %i, %len
  br i1 %fits, label %inside, label %outside

inside:
  %address = getelementptr inbounds i64, ptr %data, i64 %i
  %element = load i64, ptr %address, align 8
  %added = add i64 %total, %element
  %next = add nuw i64 %i, 1
  br label %head

outside:
  call void @out_of_bounds(i64 %i, i64 %len)
  unreachable

done:
  ret i64 %total
}

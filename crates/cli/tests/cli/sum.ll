define i32 @sum(i32 %n) {
entry:
  br label %head

head:
  %i = phi i32 [ 0, %entry ], [ %next, %body ]
  %sum = phi i32 [ 0, %entry ], [ %more, %body ]
  %inside = icmp slt i32 %i, %n
  br i1 %inside, label %body, label %done

body:
  %square = mul i32 %i, %i
  %more = xor i32 %sum, %square
  %next = add nsw i32 %i, 1
  br label %head

done:
  ret i32 %sum

dead:
  br label %done
}

; Part of the proof that y (right model) equals y (left model).
; `unsat` shows: sum[k<C] (sum[l<B] x[i0, l, k]) + -1*(sum[k<B] (sum[l<C] x[i0, k, l])) = 0
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun i1 () Int)
(assert (and (<= 0 i1) (< i1 n1)))
(declare-fun sum1 () Real)
(declare-fun sum2 () Real)
(assert (= sum1 sum2))
(assert (not (= (+ sum2 (* (- 1.0) sum1)) 0.0)))
(check-sat)

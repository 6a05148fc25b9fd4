; Part of the proof that y (left model) equals x (left model).
; `unsat` shows: (x[i0] = x[i0]) = true
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun i1 () Int)
(assert (and (<= 0 i1) (< i1 n1)))
(declare-fun x1 (Int) Int)
(define-fun t1 () Int (x1 i1))
(assert (>= t1 (- 2147483648)))
(assert (<= t1 2147483647))
(assert (not (= (= t1 t1) true)))
(check-sat)

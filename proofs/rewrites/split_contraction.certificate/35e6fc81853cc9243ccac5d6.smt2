; Part of the proof that y (right model) equals y (left model).
; `unsat` shows: (A + B <= 0) = false
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun n2 () Int)
(assert (>= n2 1))
(assert (<= n2 9223372036854775807))
(assert (not (= (<= (+ n1 n2) 0) false)))
(check-sat)

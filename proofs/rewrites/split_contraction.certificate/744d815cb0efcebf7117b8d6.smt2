; What was simplified in the meaning of MatMul.
; `unsat` shows: (A + B = A + B) = true and (A + B <= 0) = false
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun n2 () Int)
(assert (>= n2 1))
(assert (<= n2 9223372036854775807))
(define-fun t1 () Int (+ n1 n2))
(assert (not (and (= (= t1 t1) true) (= (<= t1 0) false))))
(check-sat)

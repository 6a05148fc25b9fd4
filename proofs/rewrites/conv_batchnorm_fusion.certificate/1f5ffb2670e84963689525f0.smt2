; What was simplified in the meaning of Mul.
; `unsat` shows: (1 = 1) = true and (1 = 3) = false and (O = O) = true
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(assert (not (and (= (= 1 1) true) (and (= (= 1 3) false) (= (= n1 n1) true)))))
(check-sat)

; What was simplified in the meaning of Add.
; `unsat` shows: (1 = 1) = true and (1 = H - 2) = (3 = H) and (1 = W - 2) = (3 = W) and (O = O) = true
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 3))
(assert (<= n1 9223372036854775807))
(declare-fun n2 () Int)
(assert (>= n2 3))
(assert (<= n2 9223372036854775807))
(declare-fun n3 () Int)
(assert (>= n3 1))
(assert (<= n3 9223372036854775807))
(assert (not (and (and (= (= 1 1) true) (= (= 1 (+ (- 2) n1)) (= 3 n1))) (and (= (= 1 (+ (- 2) n2)) (= 3 n2)) (= (= n3 n3) true)))))
(check-sat)
